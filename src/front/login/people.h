/*
 * The portal's people and their tokens, from its file of logins: see portal-link.h. The file is
 * read on whenever it changes, and before a token is found to be unknown.
 */
#pragma once

#include "base/buffer.h"
#include "base/digest.h"
#include "base/loop.h"
#include "base/table.h"

typedef struct PortalToken {
    uint64_t grant;
    Digest digest;
    int64_t expires;
    char *audience; /* NULL for a personal token */
} PortalToken;

typedef struct Person {
    TableEntry entry;
    List node;
    char *user;
    Buffer claims;
    int64_t until, removed;
    bool is_gone; /* nobody has been given the name since its removal */
    size_t n_tokens;
    PortalToken tokens[];
} Person;

typedef struct People {
    const char *folder;
    Table by_tag;
    List all;
    Watch changes;
    int file;
    Buffer unfinished; /* line */
    bool has_format;   /* the file's first line has been found good */
    Task withdrawn;    /* runs when somebody has lost a token or a group */
} People;

/* `folder` is borrowed, and may be NULL. */
void people_init(People *p, const char *folder, void (*withdrawn)(Task *task));

/* Whether there is such a file, as there is once a portal has run. */
bool people_exist(const People *p);
/* Each may be called again. The first logs its failure. */
void people_open(People *p);
void people_close(People *p);

/* What these give is valid until the next call, or until the loop runs. */
const Person *people_find(People *p, Slice user);

/* Gives this very token, or failing that another of its grant; or NULL. */
const PortalToken *people_find_token(People *p, Slice token, const Digest *digest,
                                     const Person **person);
