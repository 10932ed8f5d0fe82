/* The TCP address that `run` listens on. We bind it ourselves, so it survives nginx restarts. */
#pragma once

#include "lib/base/buffer.h"
#include <netdb.h>

#include "lib/base/slice.h"

typedef struct Address {
    int fd;
    char name[256];                     /* as the user gave it, with brackets around IPv6 */
    char numeric[INET6_ADDRSTRLEN + 2]; /* also with brackets around IPv6 */
    char port[NI_MAXSERV];
    bool is_any, is_loopback;
} Address;

/* Takes HOST:PORT, :PORT or PORT, as the value of that option. Logs its failure. */
int address_listen(const char *option, const char *text, Address *address);

/* Writes the URL at which this host reaches the address. */
void address_write_url(Buffer *out, const Address *address);
