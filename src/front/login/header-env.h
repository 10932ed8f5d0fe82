/* The headers whose values a server gets as variables (`headerEnv`). */
#pragma once

#include "front/login/login.h"
#include "protocol/link/catalog.h"

/* Writes "HEADER:VALUE" and a line end for each. If one will not do, it refuses and frees the
 * request. */
bool header_env_collect(Request *r, const Identity *identity, const CatalogEntry *server,
                        bool may_be_missing, Buffer *out);
