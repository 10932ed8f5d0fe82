/*
 * The systemd units of the installed service. Properties are read over D-Bus. Starting and stopping
 * is left to systemctl, which waits for the job and explains a failure.
 */
#pragma once

#include "lib/base/buffer.h"

#define FRONT_UNIT "mcp-relay-fcgi.service"
#define HUB_UNIT "mcp-relay-hub.service"
#define PORTAL_UNIT "mcp-relay-portal.service"
#define PORTAL_SOCKET_UNIT "mcp-relay-portal.socket"
#define ADDITIONS_UNIT "mcp-relay-additions.service"
#define ADDITIONS_SOCKET_UNIT "mcp-relay-additions.socket"
#define TELEMETRY_UNIT "mcp-relay-telemetry.service"
#define TELEMETRY_SOCKET_UNIT "mcp-relay-telemetry.socket"
#define MAIN_UNIT "mcp-relay.service"

typedef struct UnitName {
    char text[320];
} UnitName;

/* `kind` is "service" or "socket". */
const char *unit_of_pool(const char *pool, const char *kind, UnitName *storage);

/* Returns true if we are root on a host where systemd runs the relay, or could. */
bool units_are_available(void);

bool unit_is_active(const char *unit);

/* On failure, systemctl prints the reason. */
bool unit_control(const char *verb, const char *unit);

/* Makes a path of the host's writable for a running unit, as ReadWritePaths= does at its start. */
bool unit_bind_writable(const char *unit, const char *path);

/* The pool must have stopped. */
bool unit_delete_pool_data(const char *pool);

/* Returns the soft limit, or UINT64_MAX if it is unlimited or unknown. */
uint64_t unit_descriptor_limit(const char *unit);

/* Adds the variables that a pool's unit and its drop-ins set to `env`. */
int unit_environment(const char *pool, char ***env);

/* Does not wait for the unit to start. */
bool unit_start_no_block(const char *unit);
bool unit_start_pool(const char *pool);

/* Logs and returns true if systemd cannot even run the pool's program, as with a bad drop-in. */
bool unit_pool_cannot_start(const char *pool);

/* Stops the pool's socket first, so that the front does not start it again. */
bool unit_stop_pool(const char *pool);

/* Returns true if the pool can see nothing below /home, /root and /run/user. */
bool unit_hides_homes(const char *pool);

/* A pool that has no file yet is held while it is probed, so that no reload stops it. */
int unit_hold_pool(const char *pool);
void unit_release_pool(const char *pool, int *hold);
bool unit_pool_is_held(const char *pool);
