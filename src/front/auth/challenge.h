/* Tells a client how to log in: Bearer challenges (RFC 6750), and the metadata of RFC 9728. */
#pragma once

#include "front/http/request.h"
#include "lib/config/front-config.h"

/* These free the request. `why` holds no quote or backslash. */
void challenge_for_auth(HttpRequest *r, const FrontConfig *config, bool had_token, const char *why);

/* `more` is what is needed beyond the setting's scopes, with spaces between. */
void challenge_for_scope(HttpRequest *r, const FrontConfig *config, Slice more, const char *why);

/* Whether the path is one that a client tries in order to learn how to log in. */
bool challenge_is_probe(const RequestHead *head);
void challenge_serve_probe(HttpRequest *r, const FrontConfig *config);
