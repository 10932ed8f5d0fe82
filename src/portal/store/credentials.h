/* People's own secrets for servers, sealed. Only listing and removing work without the vault's key.
 */
#pragma once

#include "lib/json/json-tree.h"

#define CREDENTIAL_SIZE_MAX 8192

/* No ${user.NAME} can have this name. Its value is a grant, as lib/oauth/grant.h has it, with the
 * "url" that it is for and an "account" id. */
#define CREDENTIAL_OAUTH "(oauth)"

/* The owner of the portal's own registration at a remote server's issuer. */
#define CREDENTIAL_OF_PORTAL ""

typedef struct CredentialName {
    const char *owner, *server, *name;
} CredentialName;

/* Why it will not do for one of the plan's fields, as a sentence; or NULL. */
const char *credential_fault(json_object *field, const char *value);

/* `refresh_at` is 0 for never. */
void credential_save(const CredentialName *name, const char *value, int64_t refresh_at);

/* NULL if there is none, or if it was given for what the server was before. */
const char *credential_read(const CredentialName *name);

/* With no name, all for that server. Gives how many there were. */
size_t credentials_remove(const CredentialName *name);

/* Each has its "user", "server", "name", when it was "saved", and why it is "unused" if it is. An
 * empty owner stands for all. */
json_object *credentials_list(const char *owner);
/* Ties those that were stored with no destination to the one that their server has now. */
void credentials_bind(void);

/* The grant, unless there is none or the server's URL has changed since. */
json_object *credential_read_grant(const char *owner, json_object *server);
/* Whether the issuer has refused its last refresh, for whatever cause but a dead token. */
bool credential_is_stalled(const char *owner, json_object *server);
