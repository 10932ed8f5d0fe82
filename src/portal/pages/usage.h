/* The usage pages: a person's own calls, and for administrators everyone's. */
#pragma once

#include "portal/http/request.h"

void usage_show_own(PortalRequest *req);
void usage_show_all(PortalRequest *req);
