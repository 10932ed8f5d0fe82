/* Detects a request that has looped back to the relay that sent it. See VIA_HEADER. */
#pragma once

#include "front/http/request.h"
#include "lib/link/pool-link.h"

/* Appends the request's VIA_HEADER, if any, to `headers`. Returns false if it refused a loop. */
bool via_collect(HttpRequest *r, const PoolLinks *pools, Buffer *headers);
