/* Parses the WWW-Authenticate header (RFC 9110), as far as OAuth needs it. */
#pragma once

#include "lib/base/buffer.h"

/* Returns true if the header has a challenge with that scheme. */
bool www_authenticate_offers(Slice header, const char *scheme);

/* Returns a Bearer or DPoP challenge parameter, to be freed; NULL if missing or unprintable. */
char *www_authenticate_get(Slice header, const char *name);
