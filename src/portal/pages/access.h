/* What has a person's leave: connected apps and personal tokens. And what they have stored. */
#pragma once

#include "portal/http/request.h"

void access_show(PortalRequest *req);
void access_add_token(PortalRequest *req);
void access_revoke(PortalRequest *req);

/* Gives the data what the template "grants" needs. */
void access_describe(json_object *data, const char *owner);
