/* Finds a request that has come round to the relay that has sent it. See VIA_HEADER. */
#pragma once

#include "front/http/request.h"
#include "lib/link/pool-link.h"

/* Adds the header to the caller's, if there is one. Returns false if the request has been refused.
 */
bool via_collect(HttpRequest *r, const PoolLinks *pools, Buffer *headers);
