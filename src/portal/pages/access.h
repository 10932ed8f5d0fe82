/* What has a person's leave: connected apps and personal tokens. And what they have stored. */
#pragma once

#include "portal/http/visit.h"

void access_show(Visit *v);
void access_add_token(Visit *v);
void access_revoke(Visit *v);

/* Gives the data what the template "grants" needs. */
void access_describe(json_object *data, const char *owner);
