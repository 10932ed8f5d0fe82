/* 'mcp-relay user' and 'mcp-relay credential'. Each runs as a job. */
#pragma once

#include "lib/json/json-tree.h"

/* The request has the "action", such as "user add". The reply may have an "error" or a "warning".
 */
void commands_run(json_object *request, json_object *reply);
