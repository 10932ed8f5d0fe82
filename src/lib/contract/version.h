/*
 * One number for all that the relay's programs say to each other: the link, control requests, a
 * keeper's orders, connect's environment and call records. Raise it with any change to those.
 *
 * Each link and control reply carries it, and any other is refused. An upgrade leaves a pool
 * running only if the pool has the same number.
 */
#pragma once

#define CONTRACT_VERSION 4
