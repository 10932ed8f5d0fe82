/* Which IP addresses are on the internet. */
#pragma once

#include <sys/socket.h>

#include "base/slice.h"

/* False for loopback, private, link-local and reserved ones, also where IPv6 has one inside. */
bool ip_address_is_public(const struct sockaddr *address);

/* For an address as text, with or without brackets. */
bool ip_address_parse(Slice text, struct sockaddr_storage *address);
