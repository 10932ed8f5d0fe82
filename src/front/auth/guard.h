/* Checks a request's source address, Host header and Origin header against the settings. */
#pragma once

#include "lib/config/front-config.h"
#include "lib/http/head.h"

/* Returns true if the request has an Origin that may read the response. */
bool guard_allows_origin(const FrontConfig *config, const RequestHead *head);

bool guard_is_local(const RequestHead *head);

/* Returns NULL if the request is allowed. Otherwise logs details and returns the client's error. */
const char *guard_check(const FrontConfig *config, const RequestHead *head);
