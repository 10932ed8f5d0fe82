/* The private nginx of a run. It uses the same location snippet as an installation. */
#pragma once

#include "cli/common/workspace.h"
#include "cli/run/address.h"

#define NGINX_CONFIG "nginx.conf"
#define NGINX_PID_FILE "nginx.pid"
#define FRONT_SOCKET "fcgi.sock"
#define STATUS_SOCKET "status.sock"
#define PORTAL_SOCKET "portal.sock"

/* These log their failures. */
int nginx_find(char **path);

/* Lets nginx's workers reach a socket in the workspace. */
bool nginx_let_in(const Workspace *w, const char *socket);

/*
 * Writes the configuration, and lets nginx's workers reach FRONT_SOCKET and STATUS_SOCKET, which
 * must exist.
 */
int nginx_prepare(const Workspace *w, const Address *address, const Address *metrics,
                  char *const *proxies);
