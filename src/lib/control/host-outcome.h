/* Words for an item of the reply to "hosts". */
#pragma once

#include "lib/json/json-tree.h"

const char *host_outcome_explain(json_object *host);
