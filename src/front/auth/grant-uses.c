#include "front/auth/grant-uses.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "lib/base/clock.h"
#include "lib/contract/portal.h"

typedef struct GrantUse {
    TableEntry entry;
    List node;
    int64_t time;
} GrantUse;

void grant_uses_init(GrantUses *uses) {
    *uses = (GrantUses){0};
    list_init(&uses->all);
}

void grant_uses_note(GrantUses *uses, uint64_t grant) {
    GrantUse *use = TABLE_FIND(&uses->by_grant, grant, GrantUse, entry);

    if (!use && (use = calloc(1, sizeof *use))) {
        list_init(&use->node);
        list_append(&uses->all, &use->node);
        table_insert(&uses->by_grant, &use->entry, grant);
    }
    if (use)
        use->time = time(NULL);
}

static void forget(GrantUses *uses, GrantUse *use) {
    table_remove(&uses->by_grant, &use->entry);
    list_remove(&use->node);
    free(use);
}

void grant_uses_describe(GrantUses *uses, int64_t since, json_object *out) {
    int64_t oldest = time(NULL) - DAY_SECONDS;
    char id[PORTAL_ID_SIZE + 1];

    LIST_FOREACH(GrantUse, use, &uses->all, node) {
        if (use->time >= since) {
            snprintf(id, sizeof id, "%016" PRIx64, use->entry.key);
            jtree_put_int(out, id, use->time);
        } else if (use->time < oldest)
            forget(uses, use);
    }
}

void grant_uses_clear(GrantUses *uses) {
    LIST_FOREACH(GrantUse, use, &uses->all, node)
        forget(uses, use);
    table_clear(&uses->by_grant);
}
