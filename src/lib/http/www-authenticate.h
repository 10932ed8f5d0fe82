/* What a server says in WWW-Authenticate (RFC 9110), as far as OAuth goes. */
#pragma once

#include "lib/base/buffer.h"

/* Whether it has a challenge of that scheme. */
bool www_authenticate_offers(Slice header, const char *scheme);

/* A parameter of its Bearer or DPoP challenge, which the caller frees. NULL unless it is printable.
 */
char *www_authenticate_get(Slice header, const char *name);
