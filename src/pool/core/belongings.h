/* People's own credentials for one server, as the portal has handed them over. Only in memory. */
#pragma once

#include "base/json.h"
#include "base/list.h"
#include "base/table.h"
#include "config/server-config.h"
#include "pool/core/access.h"

/* The least time between two trials of credentials that have not changed. */
#define RETRIAL_TIME (30 * SECOND)

typedef struct Belongings {
    TableEntry entry;
    List node;
    char *user;
    Digest owner;
    char **values;     /* "user.NAME=VALUE" */
    char *destination; /* that those were given for */
    char *account;     /* names one connection to a remote server, whatever its token is now */
    char *token, *url; /* that the token is for */
    char *refusal;     /* what the server has said to them, if it has not taken them */
    usec_t refused_at, doubted_at;
    bool are_taken; /* it has started with them, and has listed its tools */
    /* They are new, or a refusal has been excused or not looked into, and it has not started with
     * them since. A failure with them then says nothing of the server. */
    bool is_unproven;
    bool is_listed; /* this and the next two are for the update that is under way */
    bool has_changed, has_new_token;
} Belongings;

typedef struct BelongingsSet {
    Table by_owner;
    List all;           /* the likeliest to work first */
    Digest last_worked; /* the owner of those that have */
} BelongingsSet;

void belongings_init(BelongingsSet *set);
void belongings_clear(BelongingsSet *set);
const Belongings *belongings_find(BelongingsSet *set, const Digest *owner);

/*
 * Takes an array of {"user", "values": ["NAME=VALUE"], "destination", "account", "token", "url"}.
 * With `is_all`, whoever is not in it has nothing. Until belongings_settle(), each says what has
 * become of it.
 */
int belongings_update(BelongingsSet *set, json_object *people, bool is_all);
void belongings_settle(BelongingsSet *set);

/* Adds what the server needs of that user's, or marks the credentials as lacking. Refused ones
 * lack. */
int belongings_lend(BelongingsSet *set, const ServerConfig *config, Slice user,
                    Credentials *credentials);
/* The same, even if they have been refused. */
int belongings_lend_for_check(BelongingsSet *set, const ServerConfig *config, Slice user,
                              Credentials *credentials);
/* With no `refusal`, the server has taken them. Says whether it has changed its mind. */
bool belongings_note_verdict(BelongingsSet *set, const Digest *owner, const char *refusal);
/* The server has started with them for their owner. */
void belongings_note_start(BelongingsSet *set, const Digest *owner);
/* The server has turned down a request with them. Says whether it is time to try them again. */
bool belongings_note_doubt(BelongingsSet *set, const Digest *owner);
/* For those that are in doubt, and cannot be tried now. */
void belongings_note_untried(BelongingsSet *set, const Digest *owner);
/* These move them in the list. */
void belongings_put_first(BelongingsSet *set, const Digest *owner);
void belongings_put_last(BelongingsSet *set, const Digest *owner);
