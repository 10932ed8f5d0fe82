/*
 * One version number for all protocols between the relay's programs: the link, control requests, a
 * keeper's orders, connect's environment and call records. Raise it with any change to those,
 * and when the front's unit changes in a way that needs a restart.
 *
 * Each link and control reply carries it, and any other version is refused. At an upgrade, a pool
 * runs on and the front hands over to its successor only if they have the same version.
 */
#pragma once

#define CONTRACT_VERSION 8
