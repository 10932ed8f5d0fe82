/* Who may call: the checks of the caller's address, the Host header and the Origin header. */
#pragma once

#include "config/front-config.h"
#include "protocol/http/head.h"

/* Whether the request has an Origin that may read the response. */
bool guard_allows_origin(const FrontConfig *config, const Head *head);

bool guard_is_local(const Head *head);

/* NULL to let the request in. Otherwise the words for the client; the log gets the details. */
const char *guard_check(const FrontConfig *config, const Head *head);
