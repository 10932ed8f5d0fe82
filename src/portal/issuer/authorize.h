/* The authorization endpoint: a client's request, the person's consent, and the code. */
#pragma once

#include "portal/http/visit.h"

void authorize_show(Visit *v);
void authorize_take(Visit *v);

/* The audience for a `resource`, which may be "". NULL unless it is publicUrl or a URL below it. */
const char *authorize_audience_for(const char *resource);
