/* The portal's end of lib/contract/addition.h. */
#pragma once

#include "lib/json/json-tree.h"

json_object *additions_request(const char *command, json_object *person);

/* Returns the reply. On any failure, that has a "failure" for a person to read. */
json_object *additions_ask(json_object *request);
