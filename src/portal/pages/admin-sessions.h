/* For administrators: this node's sessions, and the processes that have none. */
#pragma once

#include "portal/http/request.h"

void admin_sessions_show(PortalRequest *req);
void admin_sessions_end(PortalRequest *req);

/* Adds the user's first "sessions", for the template "session-cells", and their "sessionCount". */
void admin_sessions_summarize(PortalRequest *req, const char *user);
