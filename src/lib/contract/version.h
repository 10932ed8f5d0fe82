/*
 * One version number for all protocols between the relay's programs: the link, control requests, a
 * keeper's orders, connect's environment and call records. Raise it with any change to those.
 *
 * Each link and control reply carries it, and any other version is refused. An upgrade leaves a
 * pool running only if the pool has the same version.
 */
#pragma once

#define CONTRACT_VERSION 5
