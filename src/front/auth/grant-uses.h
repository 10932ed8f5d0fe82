/* When each of the portal's grants was last used. The portal asks for that, and stores it. */
#pragma once

#include "lib/base/list.h"
#include "lib/base/table.h"
#include "lib/json/json-tree.h"

typedef struct GrantUses {
    Table by_grant;
    List all;
} GrantUses;

void grant_uses_init(GrantUses *uses);
void grant_uses_note(GrantUses *uses, uint64_t grant);
/* Gives `out` the time for each grant that was used since then. Forgets those of a day ago. */
void grant_uses_describe(GrantUses *uses, int64_t since, json_object *out);
void grant_uses_clear(GrantUses *uses);
