/* Who has called what: a person's own, and for administrators everyone's. */
#pragma once

#include "portal/http/request.h"

void usage_show_own(PortalRequest *req);
void usage_show_all(PortalRequest *req);
