/* Signing in at the company's OpenID Connect provider. */
#pragma once

#include "portal/http/request.h"

/* Sends the browser there. Afterwards it goes on to `return_path`. */
void provider_begin(PortalRequest *req, const char *return_path);

/* For the page that it comes back to. */
void provider_finish(PortalRequest *req);
