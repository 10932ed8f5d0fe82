/*
 * The portal's users and their tokens, from its logins file (see lib/contract/portal.h). New lines
 * are read whenever the file changes, and before a token is reported as unknown.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/digest.h"
#include "lib/base/loop.h"
#include "lib/base/table.h"

typedef struct PortalToken {
    uint64_t grant;
    Digest digest;
    int64_t expires;
    char *audience; /* NULL for a personal token */
    char *limits;   /* or NULL */
} PortalToken;

typedef struct PortalUser {
    TableEntry entry;
    List node;
    char *user;
    Buffer claims, switches;
    int64_t until, removed;
    bool is_gone; /* removed, and the name has not been reassigned since */
    bool is_suspended, is_of_provider;
    size_t n_tokens;
    PortalToken tokens[];
} PortalUser;

typedef struct PortalUsers {
    const char *dir;
    Table by_tag;
    List all;
    Watch changes;
    int file;
    Buffer unfinished; /* a partly read last line */
    bool has_format;   /* the file's first line names a supported format */
    int64_t opened_at;
    Task arrived; /* runs when the portal has written to the file */
    Task revoked; /* runs when a user may have lost a token or a group */
} PortalUsers;

/* `dir` is borrowed, and may be NULL. */
void portal_users_init(PortalUsers *p, const char *dir, void (*arrived)(Task *task),
                       void (*revoked)(Task *task));

/* Returns true if the logins file exists, as it does once a portal has run. */
bool portal_users_exist(const PortalUsers *p);
/* Returns true if there is no file to read yet, as on a new or restored host. */
bool portal_users_are_unknown(PortalUsers *p);
/* Returns true if no portal has written it since about our start, so it may lack some tokens. */
bool portal_users_may_lag(const PortalUsers *p);
/* Both are idempotent. portal_users_open() logs its failure. */
void portal_users_open(PortalUsers *p);
void portal_users_close(PortalUsers *p);

/* The results of both lookups are valid until the next call, or until the event loop runs. */
const PortalUser *portal_users_find(PortalUsers *p, Slice user);

/* Returns the matching token, failing that another token of the same grant, or else NULL. */
const PortalToken *portal_users_find_token(PortalUsers *p, Slice token, const Digest *digest,
                                           const PortalUser **person);
