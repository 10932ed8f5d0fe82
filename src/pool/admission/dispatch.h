/* Serves an exchange from the front or the hub: admits it, and routes it by its operation. */
#pragma once

#include "lib/mcp/envelope.h"
#include "pool/service/service.h"

/* `body` is a finished envelope for a POST, and NULL otherwise. */
void dispatch(Pool *pool, Services *services, Exchange *x, const LinkOpen *open,
              const Envelope *body);
