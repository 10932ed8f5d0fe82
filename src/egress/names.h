/*
 * The names by which the sandbox has found its addresses. A program may keep an address for any
 * time, so an entry goes only when its room is needed.
 *
 * A name whose own address is not to be told, or is not known, gets a fake one from 240.0.0.0/8.
 * The sandbox then connects to that, and so shows which port it wants.
 */
#pragma once

#include "lib/base/ip-address.h"
#include "lib/base/list.h"

typedef struct ResolvedName {
    List node;
    IpAddress address; /* as the sandbox was told */
    bool is_fake;
    bool is_unused; /* no connection has been put down to it since it was last asked for */
    bool has_real;  /* then `real` is what a fake address stands for */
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

/* These return NULL without memory. `real` may be NULL. */
ResolvedName *names_note(ResolvedNames *names, const char *text, const IpAddress *address);
ResolvedName *names_note_fake(ResolvedNames *names, const char *text, const IpAddress *real);
ResolvedName *names_find_fake(ResolvedNames *names, const char *text);

/* The next with that address after `name`, or with NULL the first. */
ResolvedName *names_next(const ResolvedNames *names, const IpAddress *address,
                         const ResolvedName *name);
void names_note_use(ResolvedNames *names, ResolvedName *name);
