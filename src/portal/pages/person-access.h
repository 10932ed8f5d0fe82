/* What a person may use and why, from the same answers as 'mcp-relay access'. */
#pragma once

#include "lib/json/json-tree.h"

/* Adds what the template "person-access" needs. `identity` is from front_identify(). */
void person_access_describe(json_object *data, json_object *person, json_object *identity);
