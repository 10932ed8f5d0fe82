#include "egress/names.h"

#include "lib/base/clock.h"

#define NAMES_MAX 4096

void names_init(ResolvedNames *names) {
    *names = (ResolvedNames){0};
    list_init(&names->all);
}

static ResolvedName *add(ResolvedNames *names, const char *text, const IpAddress *address) {
    size_t size = strlen(text) + 1;
    ResolvedName *name = calloc(1, sizeof *name + size);

    if (!name)
        return NULL;
    if (names->count == NAMES_MAX) {
        ResolvedName *oldest = CONTAINER_OF(names->all.prev, ResolvedName, node);

        list_remove(&oldest->node);
        free(oldest);
    } else
        names->count++;
    list_init(&name->node);
    name->address = *address;
    memcpy(name->text, text, size);
    return name;
}

static ResolvedName *refresh(ResolvedNames *names, ResolvedName *name) {
    if (name) {
        list_prepend(&names->all, &name->node);
        name->is_unused = true;
        name->noted_at = clock_now();
    }
    return name;
}

ResolvedName *names_note(ResolvedNames *names, const char *text, const IpAddress *address) {
    ResolvedName *name = NULL;

    while ((name = names_next(names, address, name)) && strcmp(name->text, text) != 0)
        continue;
    return refresh(names, name ?: add(names, text, address));
}

ResolvedName *names_find_fake(ResolvedNames *names, const char *text) {
    LIST_FOREACH(ResolvedName, name, &names->all, node)
        if (name->is_fake && strcmp(name->text, text) == 0)
            return name;
    return NULL;
}

ResolvedName *names_note_fake(ResolvedNames *names, const char *text, const IpAddress *real) {
    ResolvedName *name = names_find_fake(names, text);

    if (!name) {
        uint32_t n = ++names->n_fakes;

        name = add(names, text,
                   &(IpAddress)IP_V4(240, (uint8_t)(n >> 16), (uint8_t)(n >> 8), (uint8_t)n));
    }
    if (!name)
        return NULL;
    name->is_fake = true;
    name->has_real = real;
    name->real = real ? *real : (IpAddress){0};
    return refresh(names, name);
}

ResolvedName *names_next(const ResolvedNames *names, const IpAddress *address,
                         const ResolvedName *name) {
    for (ResolvedName *next; (next = LIST_NEXT(&names->all, name, ResolvedName, node)); name = next)
        if (ip_address_equal(&next->address, address))
            return next;
    return NULL;
}

void names_note_use(ResolvedNames *names, ResolvedName *name) {
    list_prepend(&names->all, &name->node);
    name->is_unused = false;
}
