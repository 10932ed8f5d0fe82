/* What the pools say of the servers that a person may use, ready for a page. */
#pragma once

#include "portal/http/request.h"

/*
 * Each server has the keys of the control command "overview", and "isOff", "toolCount" and
 * "onCount". Each of its "tools" has "isOff"; and with descriptions, all of the "description" as
 * text, and its beginning as "about". Sets the page's "isIncomplete" if a pool does not answer.
 */
json_object *overview_list(PortalRequest *req, bool with_descriptions);

/* Returns NULL if the person may use no such server. `pool` may be NULL. */
json_object *overview_find(PortalRequest *req, const char *pool, const char *server,
                           bool with_descriptions);
