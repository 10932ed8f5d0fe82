/*
 * The hosts that a sandbox may reach. An item is a name, "*." and a domain, an address, or a
 * network such as "10.1.0.0/16". It has a port or "*", or else stands for 80 and 443.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/ip-address.h"

#define HOST_NAME_SIZE 256
enum { ANY_PORT = 0, HTTP_PORT = 80, HTTPS_PORT = 443 };

/* Returns why the item is invalid, or NULL if it is valid. */
const char *host_list_fault(const char *item);

/* These accept ANY_PORT too. `host` is a name, or an address as text. */
bool host_list_has(char *const *list, Slice host, unsigned port);
bool host_list_has_address(char *const *list, const IpEndpoint *endpoint);

typedef struct HostItem {
    Slice name; /* absent for an address or a network */
    bool is_domain;
    IpAddress network;
    unsigned bits;
    uint16_t ports[2]; /* both equal if the item names a port */
} HostItem;

bool host_item_parse(const char *text, HostItem *item);

/* Writes the item that would allow this host and port. */
void host_item_write(Buffer *out, const char *host, unsigned port);
