/*
 * Maps the addresses that the sandbox was given back to the names it asked for. A program may keep
 * an address indefinitely, so an entry is evicted only when the table is full.
 *
 * A name whose real address is unknown, or must not be revealed, gets a fake one from 240.0.0.0/8.
 * The sandbox then connects to that, which shows the port that it wants.
 */
#pragma once

#include "lib/base/ip-address.h"
#include "lib/base/list.h"

typedef struct ResolvedName {
    List node;
    IpAddress address; /* as given to the sandbox */
    bool is_fake;
    bool is_unused; /* no connection has been attributed to it since its last query */
    bool has_real;  /* if so, `real` is the address behind the fake one */
    IpAddress real;
    usec_t noted_at;
    char text[];
} ResolvedName;

typedef struct ResolvedNames {
    List all; /* the most recently used first */
    size_t count;
    uint32_t n_fakes;
} ResolvedNames;

void names_init(ResolvedNames *names);

/* These two return NULL if out of memory. `real` may be NULL. */
ResolvedName *names_note(ResolvedNames *names, const char *text, const IpAddress *address);
ResolvedName *names_note_fake(ResolvedNames *names, const char *text, const IpAddress *real);
ResolvedName *names_find_fake(ResolvedNames *names, const char *text);

/* Returns the next entry with that address after `name`, or the first if `name` is NULL. */
ResolvedName *names_next(const ResolvedNames *names, const IpAddress *address,
                         const ResolvedName *name);
void names_note_use(ResolvedNames *names, ResolvedName *name);
