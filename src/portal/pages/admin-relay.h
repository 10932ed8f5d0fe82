/* For administrators: the servers' health, the sessions, and withheld tools. */
#pragma once

#include "portal/http/visit.h"

void admin_servers_show(Visit *v);

void admin_sessions_show(Visit *v);
void admin_sessions_end(Visit *v);

void admin_tools_show(Visit *v);
void admin_tools_approve(Visit *v);
