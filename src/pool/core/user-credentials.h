/* People's own credentials for one server, as the portal has handed them over. Only in memory. */
#pragma once

#include "lib/base/list.h"
#include "lib/base/table.h"
#include "lib/config/server-config.h"
#include "lib/json/json-tree.h"
#include "pool/core/access.h"

/* The least time between two trials of credentials that have not changed. */
#define CREDENTIALS_RETRY_TIME (30 * SECOND)

typedef struct UserCredentials {
    TableEntry entry;
    List node;
    char *user;
    Digest owner;
    char **values;     /* "user.NAME=VALUE" */
    char *destination; /* that those were given for */
    char *account;     /* names one connection to a remote server, whatever its token is now */
    char *token, *url; /* that the token is for */
    char *refusal;     /* what the server has said to them, if it has not taken them */
    usec_t refused_at, rejected_at;
    bool are_accepted; /* it has started with them, and has listed its tools */
    /* They are new, or a refusal has been excused or not looked into, and it has not started with
     * them since. A failure with them then says nothing of the server. */
    bool is_unproven;
    bool is_listed; /* this and the next two are for the update that is under way */
    bool has_changed, has_new_token;
} UserCredentials;

typedef struct UserCredentialsTable {
    Table by_owner;
    List all;           /* the likeliest to work first */
    Digest last_worked; /* the owner of those that have */
} UserCredentialsTable;

void user_credentials_init(UserCredentialsTable *set);
void user_credentials_clear(UserCredentialsTable *set);
const UserCredentials *user_credentials_find(UserCredentialsTable *set, const Digest *owner);

/*
 * Takes an array of {"user", "values": ["NAME=VALUE"], "destination", "account", "token", "url"}.
 * With `is_all`, whoever is not in it has nothing. Until user_credentials_settle(), each says what
 * has become of it.
 */
int user_credentials_update(UserCredentialsTable *set, json_object *people, bool is_all);
void user_credentials_settle(UserCredentialsTable *set);

/* Adds what the server needs of that user's, or marks the credentials as lacking. Refused ones
 * lack. */
int user_credentials_apply(UserCredentialsTable *set, const ServerConfig *config, Slice user,
                           Credentials *credentials);
/* The same, even if they have been refused. */
int user_credentials_apply_for_check(UserCredentialsTable *set, const ServerConfig *config,
                                     Slice user, Credentials *credentials);
/* With no `refusal`, the server has taken them. Says whether it has changed its mind. */
bool user_credentials_note_verdict(UserCredentialsTable *set, const Digest *owner,
                                   const char *refusal);
/* The server has started with them for their owner. */
void user_credentials_note_start(UserCredentialsTable *set, const Digest *owner);
/* The server has turned down a request with them. Says whether it is time to try them again. */
bool user_credentials_note_rejection(UserCredentialsTable *set, const Digest *owner);
/* For those that are in doubt, and cannot be tried now. */
void user_credentials_note_untried(UserCredentialsTable *set, const Digest *owner);
/* These move them in the list. */
void user_credentials_put_first(UserCredentialsTable *set, const Digest *owner);
void user_credentials_put_last(UserCredentialsTable *set, const Digest *owner);
