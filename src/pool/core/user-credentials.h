/* The user credentials for one server, as the portal has sent them. Kept only in memory. */
#pragma once

#include "lib/base/list.h"
#include "lib/base/table.h"
#include "lib/config/server-config.h"
#include "lib/json/json-tree.h"
#include "pool/core/access.h"

/* The minimum time between two trials of unchanged credentials. */
#define CREDENTIALS_RETRY_TIME (30 * SECOND)

typedef struct UserCredentials {
    TableEntry entry;
    List node;
    char *user;
    Digest owner;
    char **values;     /* "user.NAME=VALUE" */
    char *destination; /* the destination that `values` were given for */
    char *account; /* identifies one OAuth connection to a remote server, across token refreshes */
    char *token, *url; /* the OAuth token, and the URL that it is for */
    char *refusal;     /* the server's message if it has refused these credentials, or NULL */
    usec_t refused_at, rejected_at;
    bool are_accepted; /* the server has started with them, and has listed its tools */
    /*
     * The credentials are new, or a refusal was excused or never checked, and the server has not
     * started with them since. A failure with them then says nothing about the server's health.
     */
    bool is_unproven;
    bool is_listed; /* this and the next two flags are valid only during an update */
    bool has_changed, has_new_token;
} UserCredentials;

typedef struct UserCredentialsTable {
    Table by_owner;
    List all;           /* the likeliest to work first */
    Digest last_worked; /* the owner of the credentials that worked last */
} UserCredentialsTable;

void user_credentials_init(UserCredentialsTable *set);
void user_credentials_clear(UserCredentialsTable *set);
const UserCredentials *user_credentials_find(UserCredentialsTable *set, const Digest *owner);

/*
 * Takes an array of {"user", "values": ["NAME=VALUE"], "destination", "account", "token", "url"}.
 * With `is_all`, users who are not in the array lose their credentials. Until
 * user_credentials_settle(), each entry's flags say what has changed.
 */
int user_credentials_update(UserCredentialsTable *set, json_object *people, bool is_all);
void user_credentials_settle(UserCredentialsTable *set);

/*
 * Adds the user's values that the server needs to `credentials`. Sets `is_missing` if any is
 * missing, or if the server has refused them.
 */
int user_credentials_apply(UserCredentialsTable *set, const ServerConfig *config, Slice user,
                           Credentials *credentials);
/* As user_credentials_apply(), but also applies refused credentials. */
int user_credentials_apply_for_check(UserCredentialsTable *set, const ServerConfig *config,
                                     Slice user, Credentials *credentials);
/* `refusal` is NULL if the server has accepted them. Returns true if that verdict has changed. */
bool user_credentials_note_verdict(UserCredentialsTable *set, const Digest *owner,
                                   const char *refusal);
/* Records that the server has started with this user's credentials. */
void user_credentials_note_start(UserCredentialsTable *set, const Digest *owner);
/* Records a request that the server has rejected. Returns true if a new trial is due. */
bool user_credentials_note_rejection(UserCredentialsTable *set, const Digest *owner);
/* Marks credentials as unproven when they are in doubt but cannot be tried now. */
void user_credentials_note_untried(UserCredentialsTable *set, const Digest *owner);
/* Both change the order in which health checks borrow credentials. */
void user_credentials_put_first(UserCredentialsTable *set, const Digest *owner);
void user_credentials_put_last(UserCredentialsTable *set, const Digest *owner);
