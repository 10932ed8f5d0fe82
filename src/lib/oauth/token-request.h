/* One request to a token endpoint, for grant.c. */
#pragma once

#include "lib/oauth/grant.h"

/* Adds the resource and the client's credentials to the form, and puts the tokens into the grant.
 */
GrantResult token_request(json_object *grant, const OAuthClient *client, const Buffer *form,
                          Buffer *problem);

/* NULL if the issuer takes none. */
const char *token_request_resource(json_object *grant);

/* Each appends an error of OAuth's to `problem`. The second says what follows from it. */
void token_error_explain(Buffer *problem, const char *error, const char *description);
GrantResult token_error_take(json_object *grant, const char *error, const char *description,
                             Buffer *problem);

/* The last two may be NULL. */
typedef struct DpopUse {
    const char *method, *url, *nonce, *token;
} DpopUse;

/* RFC 9449. */
int dpop_add_proof(json_object *grant, const DpopUse *use, char ***headers);
