#include "lib/config/data-layout.h"

#include "lib/auth/user.h"

#define ID_SIZE 24

void data_write_name(Buffer *out, const char *name) {
    for (const char *c = name; *c; c++)
        if (*c == '/' || *c == '%' || (*c == '.' && c == name))
            buffer_printf(out, "%%%02X", (unsigned)*c);
        else
            buffer_append_char(out, *c);
}

char *data_path(const char *root, const char *server, const char *below) {
    return data_path_of_person(root, server, &(Digest){{0}}, below);
}

char *data_path_of_person(const char *root, const char *server, const Digest *person,
                          const char *below) {
    AUTO_BUFFER Buffer path = {0};
    DigestText id;

    buffer_printf(&path, "%s/", root);
    data_write_name(&path, server);
    if (!digest_is_zero(person))
        buffer_printf(&path, "/" DATA_USERS "/%.*s", SLICE_ARGS(data_name_person(person, &id)));
    if (below)
        buffer_printf(&path, "/%s", below);
    return buffer_take(&path);
}

/* Directory names derive from this, so it must never change or depend on the byte order. */
Digest data_person(Slice user, Slice since) {
    Digest parts[] = {digest_of(user), digest_of(since)};

    return digest_of((Slice){(char *)parts, sizeof parts});
}

Slice data_name_person(const Digest *person, DigestText *storage) {
    return digest_is_zero(person) ? SLICE(USER_ANONYMOUS)
                                  : slice_head(digest_format(person, storage), ID_SIZE);
}
