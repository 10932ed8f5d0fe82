/*
 * The client's side of OAuth 2.1, for one server. Each function that takes `problem` waits for the
 * issuer, and explains a failure there.
 *
 * A grant is a JSON object, so that its owner can store it as it is: the issuer and its endpoints,
 * the client's registration, and "accessToken", "refreshToken", "expires" and "scope".
 */
#pragma once

#include "lib/base/secret.h"
#include "lib/oauth/discovery.h"

/* Any of these may be NULL. With no id, the client is known by its document, or registers itself.
 */
typedef struct OAuthClient {
    const char *id, *secret;
    const char *key; /* see jws.h */
    const char *metadata_url;
    const char *ca_file;
    bool is_web; /* otherwise it runs on the person's own host */
} OAuthClient;

/* Notes the issuer. What the grant has from another one is dropped. */
bool grant_set_issuer(json_object *grant, const Protection *p, const OAuthClient *client,
                      Buffer *problem);

/* Sees to it that the issuer knows the client, with that redirection URI. */
bool grant_register(json_object *grant, const Protection *p, const OAuthClient *client,
                    const char *redirect_uri, Buffer *problem);
void grant_forget_registration(json_object *grant);

/* Adds those that the grant has yet to ask for, and says whether there were any. */
bool grant_add_scopes(json_object *grant, Slice scopes);

/* One visit of a person to the issuer. */
typedef struct Authorization {
    Secret state, verifier;
} Authorization;

Authorization authorization_begin(void);
void grant_write_authorization_url(Buffer *out, json_object *grant, const Authorization *a);

typedef enum GrantResult {
    GRANTED,
    GRANT_REFUSED,
    GRANT_INVALID, /* the code or the refresh token is dead for good */
    GRANT_UNKNOWN_CLIENT,
    GRANT_ASK_AGAIN, /* the issuer takes no "resource", which the grant now leaves out */
    GRANT_NO_ANSWER, /* all may be well again later */
} GrantResult;

/* `query` is what the person has been sent back with. Its "state" has been found right. */
GrantResult grant_redeem(json_object *grant, const OAuthClient *client, const Authorization *a,
                         Slice query, Buffer *problem);

/* A refresh token that is refused is dropped. */
GrantResult grant_refresh(json_object *grant, const OAuthClient *client, Buffer *problem);

/* With no person. `assertion` is a JWT (RFC 7523), or NULL for the client's own credentials. */
GrantResult grant_ask_as_client(json_object *grant, const OAuthClient *client,
                                const char *assertion, Buffer *problem);

/* Trades an ID token at a company's provider for such an assertion (RFC 8693). NULL on failure. */
char *grant_get_assertion(json_object *grant, const char *token_url, const char *client_id,
                          const char *id_token, Buffer *problem);

/* Whether it should be refreshed before it is used. */
bool grant_is_expiring(json_object *grant);

/* Adds the headers that show its token, if it has one. `nonce` is the server's for DPoP, or NULL.
 */
int grant_add_headers(json_object *grant, const char *method, const char *url, const char *nonce,
                      char ***headers);
