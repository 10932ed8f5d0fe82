/* The commands that go through all sessions, a page at a time: see session-page.h. */
#pragma once

#include "control/control.h"

/* With "session", only those whose id begins like that. The first page has "processes" too. */
const char *sessions_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call);

/* Ends the "session", or all of the "user". The reply counts the "sessions" and "calls". */
const char *kill_command(void *daemon, json_object *request, json_object *reply, ControlCall *call);
