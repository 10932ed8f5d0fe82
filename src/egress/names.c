#include "egress/names.h"

#include "base/clock.h"

#define NAMES_MAX 4096

void names_init(Names *names) {
    *names = (Names){0};
    list_init(&names->all);
}

static Name *add(Names *names, const char *text, const IpAddress *address) {
    size_t size = strlen(text) + 1;
    Name *name = calloc(1, sizeof *name + size);

    if (!name)
        return NULL;
    if (names->count == NAMES_MAX) {
        Name *oldest = CONTAINER_OF(names->all.prev, Name, node);

        list_remove(&oldest->node);
        free(oldest);
    } else
        names->count++;
    list_init(&name->node);
    name->address = *address;
    memcpy(name->text, text, size);
    return name;
}

static Name *refresh(Names *names, Name *name) {
    if (name) {
        list_prepend(&names->all, &name->node);
        name->is_unused = true;
        name->noted_at = clock_now();
    }
    return name;
}

Name *names_note(Names *names, const char *text, const IpAddress *address) {
    Name *name = NULL;

    while ((name = names_next(names, address, name)) && strcmp(name->text, text) != 0)
        continue;
    return refresh(names, name ?: add(names, text, address));
}

Name *names_find_fake(Names *names, const char *text) {
    LIST_FOREACH(Name, name, &names->all, node)
        if (name->is_fake && strcmp(name->text, text) == 0)
            return name;
    return NULL;
}

Name *names_note_fake(Names *names, const char *text, const IpAddress *real) {
    Name *name = names_find_fake(names, text);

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

Name *names_next(const Names *names, const IpAddress *address, const Name *name) {
    for (Name *next; (next = LIST_NEXT(&names->all, name, Name, node)); name = next)
        if (ip_address_equal(&next->address, address))
            return next;
    return NULL;
}

void names_note_use(Names *names, Name *name) {
    list_prepend(&names->all, &name->node);
    name->is_unused = false;
}
