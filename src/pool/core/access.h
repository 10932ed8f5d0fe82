/* What a caller may do with a server, and which credentials its processes get. No I/O. */
#pragma once

#include "lib/auth/user.h"
#include "lib/base/digest.h"
#include "lib/config/access-config.h"
#include "lib/json/json-tree.h"
#include "lib/mcp/list.h"
#include "lib/mcp/splice.h"

bool access_allows(const AccessConfig *access, const Caller *caller);

/* The rules that apply to one caller for the items of one list. */
typedef struct ItemRules {
    const NameRules *servers, *users;
    bool are_for_uris;
} ItemRules;

ItemRules access_rules_for(const AccessConfig *access, const Caller *caller, ListKind kind);
bool item_rules_restrict(const ItemRules *rules);

/* `name` is a name or URI as a JSON value. `item` is a whole item of the list. */
bool item_rules_allow(const ItemRules *rules, Slice name);
bool item_rules_allow_item(const ItemRules *rules, ListKind kind, Slice item);

/* Returns false if the request names a tool, prompt or resource that is denied to the caller. */
bool access_allows_request(const AccessConfig *access, const Caller *caller,
                           const Message *request);

/* Returns the LIST_BIT() set of the lists whose rules for the caller differ between a and b. */
unsigned access_lists_that_differ(const AccessConfig *a, const AccessConfig *b,
                                  const Caller *caller);

/* Both add "allowed" to `out`, and as "rule" the setting that decides it. */
void access_explain_server(const AccessConfig *access, const Caller *caller, json_object *out);
void access_explain_tool(const AccessConfig *access, const Caller *caller, const char *tool,
                         json_object *out);

/* The caller's own environment variables. A zeroed struct means none. */
typedef struct Credentials {
    char **env; /* includes the values for ${user.NAME}, as "user.NAME=VALUE" */
    Digest digest;
    Digest common;   /* `digest` without `person` */
    Digest person;   /* names the caller's own directories, if the server has per-user ones */
    Digest owner;    /* digest of the user's name, if any credentials come from the portal */
    bool is_missing; /* the portal credentials are missing or refused: no process may start */
} Credentials;

/* Fills zeroed Credentials. Returns -ENOKEY if a required header is missing. */
int access_credentials(const AccessConfig *access, const Caller *caller, Credentials *credentials);

/*
 * As access_credentials(), for a start with no caller. Takes the variables of entry `number`,
 * counting only the entries in `users` that have variables, and a placeholder for each header.
 * Returns -ENOENT beyond the last such entry.
 */
int access_trial_credentials(const AccessConfig *access, size_t number, Credentials *credentials);
/* Returns the user pattern of entry `number`, counted in the same way, or NULL. */
const char *access_trial_user(const AccessConfig *access, size_t number);
/* Returns true if a user's variables depend on their claims, and not only on their name. */
bool access_env_depends_on_claims(const AccessConfig *access);
/* The last step in filling Credentials. `has_dirs`: the server has per-user directories. */
void credentials_finish(Credentials *credentials, const Caller *caller, bool has_dirs);
void credentials_clear(Credentials *credentials);
