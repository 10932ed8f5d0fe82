/*
 * The portal's people and their tokens, from its file of logins: see contract/portal.h. The file is
 * read on whenever it changes, and before a token is found to be unknown.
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
} PortalToken;

typedef struct PortalUser {
    TableEntry entry;
    List node;
    char *user;
    Buffer claims;
    int64_t until, removed;
    bool is_gone; /* nobody has been given the name since its removal */
    size_t n_tokens;
    PortalToken tokens[];
} PortalUser;

typedef struct PortalUsers {
    const char *dir;
    Table by_tag;
    List all;
    Watch changes;
    int file;
    Buffer unfinished; /* line */
    bool has_format;   /* the file's first line has been found good */
    Task withdrawn;    /* runs when somebody has lost a token or a group */
} PortalUsers;

/* `dir` is borrowed, and may be NULL. */
void portal_users_init(PortalUsers *p, const char *dir, void (*withdrawn)(Task *task));

/* Whether there is such a file, as there is once a portal has run. */
bool portal_users_exist(const PortalUsers *p);
/* Each may be called again. The first logs its failure. */
void portal_users_open(PortalUsers *p);
void portal_users_close(PortalUsers *p);

/* What these give is valid until the next call, or until the loop runs. */
const PortalUser *portal_users_find(PortalUsers *p, Slice user);

/* Gives this very token, or failing that another of its grant; or NULL. */
const PortalToken *portal_users_find_token(PortalUsers *p, Slice token, const Digest *digest,
                                           const PortalUser **person);
