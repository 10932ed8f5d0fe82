/* Finds the hosts that an entry's arguments and variables name: in URLs, in DSNs, or by themselves.
 */
#pragma once

#include "lib/config/server-config.h"
#include "lib/http/host-list.h"

typedef struct NamedHost {
    char host[HOST_NAME_SIZE]; /* an IPv6 address has its brackets */
    unsigned port;             /* or ANY_PORT if the entry does not say */
    char where[80];            /* "args", or "env.NAME" */
} NamedHost;

/* Appends a NamedHost for each. */
void named_hosts_find(const ServerConfig *server, Buffer *found);
