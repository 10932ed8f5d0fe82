/* Serves an exchange from the front: has it admitted, and hands it on by what it asks for. */
#pragma once

#include "pool/service/service.h"
#include "protocol/mcp/envelope.h"

/* `body` is a finished envelope for a POST, and NULL otherwise. */
void dispatch(Pool *pool, Services *services, Exchange *x, const LinkOpen *open,
              const Envelope *body);
