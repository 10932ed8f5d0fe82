/* The page that lists a person's connected apps, personal tokens and stored credentials. */
#pragma once

#include "portal/http/request.h"

void access_show(PortalRequest *req);
void access_add_token(PortalRequest *req);
void access_revoke(PortalRequest *req);

/* Adds to `data` what the "grants" template needs. `identity` is from front_identify(). */
void access_describe(json_object *data, const char *owner, json_object *identity);
/* Asks first, and then revokes the grant that the form names. */
void access_revoke_for(PortalRequest *req, const char *owner);
