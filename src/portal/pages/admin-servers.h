/* For administrators: what needs them, the list of servers, and each server's page. */
#pragma once

#include "portal/http/request.h"

void admin_overview_show(PortalRequest *req);
void admin_servers_show(PortalRequest *req);

/* These are about the server that the query names. */
void admin_server_show(PortalRequest *req);
void admin_server_restart(PortalRequest *req);
