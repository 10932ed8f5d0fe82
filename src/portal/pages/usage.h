/* The usage pages: a person's own calls, and for administrators everyone's. */
#pragma once

#include "portal/http/request.h"

void usage_show_own(PortalRequest *req);
void usage_show_all(PortalRequest *req);

/* Adds what the templates "usage-totals" and "usage-tools" need, or "usageFailed". */
void usage_summarize(json_object *data, const char *user);
