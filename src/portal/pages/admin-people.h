/* For administrators: the list of people, and invitations. */
#pragma once

#include "portal/http/request.h"

void admin_people_show(PortalRequest *req);
void admin_people_add(PortalRequest *req);

/* Adds the person's "state" and "isActive". */
void admin_people_describe(json_object *person);
/* Returns the form's groups as groups_parse() does, or NULL with the fault in the page's data. */
const char *admin_people_take_groups(PortalRequest *req);
/* Makes a link for the person, and shows it on `page`. */
void admin_people_invite(PortalRequest *req, const char *name, const char *page);
