/* Signing in at the company's OpenID Connect provider. */
#pragma once

#include "portal/http/visit.h"

/* Sends the browser there. Afterwards it goes on to `place`. */
void provider_begin(Visit *v, const char *place);

/* For the page that it comes back to. */
void provider_finish(Visit *v);
