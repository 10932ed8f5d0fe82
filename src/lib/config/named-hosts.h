/* Finds the hosts named in an entry's arguments and variables: in URLs, in DSNs, or bare. */
#pragma once

#include "lib/config/server-config.h"
#include "lib/http/host-list.h"

typedef struct NamedHost {
    char host[HOST_NAME_SIZE]; /* an IPv6 address includes its brackets */
    unsigned port;             /* or ANY_PORT if the entry gives none */
    char where[80];            /* "args", or "env.NAME" */
} NamedHost;

/* Appends a NamedHost to `found` for each host. */
void named_hosts_find(const ServerConfig *server, Buffer *found);
