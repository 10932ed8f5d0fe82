/* What 'mcp-relay additions' does for the portal's requests; see lib/contract/addition.h. */
#pragma once

#include "cli/common/arguments.h"

/*
 * `own` says which relay it is. Each checks anew that the user may add servers, blocks until it is
 * done, and logs why it has failed.
 */
typedef bool (*AdditionWork)(const Arguments *own, json_object *request, json_object *out);

bool additions_search(const Arguments *own, json_object *request, json_object *out);
bool additions_list_inputs(const Arguments *own, json_object *request, json_object *out);
/* What can be said of a "begin" at once, and then its work. */
bool additions_check(const Arguments *own, json_object *request, json_object *out);
bool additions_act(const Arguments *own, json_object *request, json_object *out);
