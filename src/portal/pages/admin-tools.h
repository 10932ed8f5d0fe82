/* For administrators: the tools that are withheld, and their approval. */
#pragma once

#include "portal/http/request.h"

void admin_tools_show(PortalRequest *req);
void admin_tools_approve(PortalRequest *req);
