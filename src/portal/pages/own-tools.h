/* A person's servers and tools, and their switches for those. */
#pragma once

#include "portal/http/request.h"

void own_servers_show(PortalRequest *req);

/* These are about the server that the query names. */
void own_servers_switch(PortalRequest *req);
void own_server_switch(PortalRequest *req);
void own_tools_show(PortalRequest *req);
void own_tools_switch(PortalRequest *req);
