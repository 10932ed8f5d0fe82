/* Who may call: the checks of the caller's address, the Host header and the Origin header. */
#pragma once

#include "lib/config/front-config.h"
#include "lib/http/head.h"

/* Whether the request has an Origin that may read the response. */
bool guard_allows_origin(const FrontConfig *config, const RequestHead *head);

bool guard_is_local(const RequestHead *head);

/* NULL to let the request in. Otherwise the words for the client; the log gets the details. */
const char *guard_check(const FrontConfig *config, const RequestHead *head);
