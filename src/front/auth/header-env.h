/* The headers whose values a server gets as variables (`headerEnv`). */
#pragma once

#include "front/auth/authenticator.h"
#include "lib/contract/link.h"

/* Writes "HEADER:VALUE" and a line end for each. If one will not do, it refuses and frees the
 * request. */
bool header_env_collect(HttpRequest *r, const Identity *identity, const CatalogEntry *server,
                        bool may_be_missing, Buffer *out);
