/* For administrators: the servers' health, the sessions, and withheld tools. */
#pragma once

#include "portal/http/request.h"

void admin_servers_show(PortalRequest *req);

void admin_sessions_show(PortalRequest *req);
void admin_sessions_end(PortalRequest *req);

void admin_tools_show(PortalRequest *req);
void admin_tools_approve(PortalRequest *req);
