/*
 * The hosts that a sandbox may reach. An item is a name, "*." and a domain, or an address, with a
 * port or else for 80 and 443.
 */
#pragma once

#include "base/slice.h"

/* Why it will not do as an item; NULL if it will. */
const char *host_list_fault(const char *item);

bool host_list_has(char *const *list, Slice host, unsigned port);
