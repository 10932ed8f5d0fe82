/* The authorization endpoint: a client's request, the person's consent, and the code. */
#pragma once

#include "portal/http/request.h"

void authorize_show(PortalRequest *req);
void authorize_take(PortalRequest *req);

/* The audience for a `resource`, which may be "". NULL unless it is publicUrl or a URL below it. */
const char *authorize_audience_for(const char *resource);
