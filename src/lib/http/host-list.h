/*
 * The hosts that a sandbox may reach. An item is a name, "*." and a domain, an address, or a
 * network such as "10.1.0.0/16". It has a port or "*", or else stands for 80 and 443.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/ip-address.h"

#define HOST_NAME_SIZE 256
enum { ANY_PORT = 0, HTTP_PORT = 80, HTTPS_PORT = 443 };

/* Why it will not do as an item; NULL if it will. */
const char *host_list_fault(const char *item);

/* These take ANY_PORT too. A host is a name, or an address as text. */
bool host_list_has(char *const *list, Slice host, unsigned port);
bool host_list_has_address(char *const *list, const IpEndpoint *endpoint);

typedef struct HostItem {
    Slice name; /* absent for an address or a network */
    bool is_domain;
    IpAddress network;
    unsigned bits;
    uint16_t ports[2]; /* the same twice, if one is given */
} HostItem;

bool host_item_parse(const char *text, HostItem *item);

/* The item that allows just that. */
void host_item_write(Buffer *out, const char *host, unsigned port);
