/* Tells a client how to log in: Bearer challenges (RFC 6750), and the metadata of RFC 9728. */
#pragma once

#include "config/front-config.h"
#include "front/http/request.h"

/* These free the request. `why` holds no quote or backslash. */
void challenge_for_login(Request *r, const FrontConfig *config, bool had_token, const char *why);

/* `more` is what is needed beyond the setting's scopes, with spaces between. */
void challenge_for_scope(Request *r, const FrontConfig *config, Slice more, const char *why);

/* Whether the path is one that a client tries in order to learn how to log in. */
bool challenge_is_probe(const Head *head);
void challenge_serve_probe(Request *r, const FrontConfig *config);
