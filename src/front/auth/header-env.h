/* Collects the request headers that a server receives as environment variables (`headerEnv`). */
#pragma once

#include "front/auth/authenticator.h"
#include "lib/contract/link.h"

/*
 * Appends a "HEADER:VALUE" line for each header. If a header is missing or invalid, refuses and
 * frees the request, and returns false.
 */
bool header_env_collect(HttpRequest *r, const Identity *identity, const CatalogEntry *server,
                        bool may_be_missing, Buffer *out);
