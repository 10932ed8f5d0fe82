/* One request to a token endpoint, for grant.c. */
#pragma once

#include "lib/oauth/grant.h"

/* Sends the form with the resource and client credentials added. Stores the tokens in the grant. */
GrantResult token_request(json_object *grant, const OAuthClient *client, const Buffer *form,
                          Buffer *problem);

/* Returns NULL if the issuer does not accept the "resource" parameter. */
const char *token_request_resource(json_object *grant);

/* Both append an OAuth error to `problem`. token_error_take() also maps it to a GrantResult. */
void token_error_explain(Buffer *problem, const char *error, const char *description);
GrantResult token_error_take(json_object *grant, const char *error, const char *description,
                             Buffer *problem);

/* `nonce` and `token` may be NULL. */
typedef struct DpopUse {
    const char *method, *url, *nonce, *token;
} DpopUse;

/* Adds a DPoP proof header (RFC 9449). */
int dpop_add_proof(json_object *grant, const DpopUse *use, char ***headers);
