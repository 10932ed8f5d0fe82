/* Tells a client how to authenticate: Bearer challenges (RFC 6750) and metadata (RFC 9728). */
#pragma once

#include "front/http/request.h"
#include "lib/config/front-config.h"

/* Both challenge functions free the request. `why` must not contain quotes or backslashes. */
void challenge_for_auth(HttpRequest *r, const FrontConfig *config, bool had_token, const char *why);

/* `more` lists the scopes needed beyond the configured ones, separated by spaces. */
void challenge_for_scope(HttpRequest *r, const FrontConfig *config, Slice more, const char *why);

/* Returns true for the paths that clients probe to discover how to authenticate. */
bool challenge_is_probe(const RequestHead *head);
void challenge_serve_probe(HttpRequest *r, const FrontConfig *config);
