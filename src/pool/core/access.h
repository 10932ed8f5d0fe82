/* What a caller may do with a server, and which credentials its processes get. No I/O. */
#pragma once

#include "lib/auth/user.h"
#include "lib/base/digest.h"
#include "lib/config/access-config.h"
#include "lib/json/json-tree.h"
#include "lib/mcp/list.h"
#include "lib/mcp/splice.h"

bool access_allows(const AccessConfig *access, const Caller *caller);

/* What applies to one caller's use of the items of one list. */
typedef struct ItemRules {
    const NameRules *servers, *users;
    bool are_for_uris;
} ItemRules;

ItemRules access_rules_for(const AccessConfig *access, const Caller *caller, ListKind kind);
bool item_rules_restrict(const ItemRules *rules);

/* The first takes a name or URI as a JSON value, and the second an item of the list. */
bool item_rules_allow(const ItemRules *rules, Slice name);
bool item_rules_allow_item(const ItemRules *rules, ListKind kind, Slice item);

/* Whether it names no tool, prompt or resource that is closed to the caller. */
bool access_allows_request(const AccessConfig *access, const Caller *caller,
                           const Message *request);

/* The lists on which other rules apply to the caller under the one than under the other. */
unsigned access_lists_that_differ(const AccessConfig *a, const AccessConfig *b,
                                  const Caller *caller);

/* Each fills in "allowed", and in "rule" the setting that decides it. */
void access_explain_server(const AccessConfig *access, const Caller *caller, json_object *out);
void access_explain_tool(const AccessConfig *access, const Caller *caller, const char *tool,
                         json_object *out);

/* The variables that are the caller's own. A zeroed one stands for none. */
typedef struct Credentials {
    char **env; /* with the values for ${user.NAME} among them, as "user.NAME=VALUE" */
    Digest digest;
    Digest common;   /* `digest` without `person` */
    Digest person;   /* names the caller's own folders, if the server has such */
    Digest owner;    /* of the user's name, if any are from the portal */
    bool is_lacking; /* the person has yet to give those, and no process may start */
} Credentials;

/* Fills zeroed Credentials. Fails with -ENOKEY if a header is not there. */
int access_credentials(const AccessConfig *access, const Caller *caller, Credentials *credentials);

/*
 * The same for a start with no caller: the variables of the entry in `users` with that number among
 * those that have any, and something in the place of each header. -ENOENT beyond the last entry.
 */
int access_trial_credentials(const AccessConfig *access, size_t number, Credentials *credentials);
/* The pattern of that entry, or NULL. */
const char *access_trial_user(const AccessConfig *access, size_t number);
/* Whether a user's name is not enough to tell which variables they get. */
bool access_env_depends_on_claims(const AccessConfig *access);
/* The last step. `has_dirs` is for a server that gives each user some of their own. */
void credentials_finish(Credentials *credentials, const Caller *caller, bool has_dirs);
void credentials_clear(Credentials *credentials);
