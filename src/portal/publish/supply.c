#include "portal/publish/supply.h"

#include "lib/base/log.h"
#include "lib/db/db.h"
#include "portal/publish/pools.h"
#include "portal/store/credentials.h"
#include "portal/store/settings.h"

/* A part ends with the user who takes it past either. The pool serves nobody while it reads one. */
#define PART_SIZE (512 * KIB)
#define PART_USERS 500

/* What a user's entry for a server takes beside its values. */
#define ENTRY_SIZE 256

typedef struct Supply {
    const char *pool;
    int64_t since, serial;
    json_object *users; /* those whose credentials have changed since */
    size_t n_sent;      /* of those */
} Supply;

/* Returns about how many bytes it has added. */
static size_t describe_credentials(json_object *server, json_object *stored, json_object *out) {
    json_object *values = jtree_add_array(out, "values"),
                *grant =
                    credential_parse_grant(jtree_get_bytes(stored, CREDENTIAL_OAUTH).data, server);
    size_t size = ENTRY_SIZE + jtree_get_bytes(grant, "accessToken").size;

    jtree_put_string(out, "destination", jtree_get_string(server, "destination"));
    JTREE_FOREACH(field, jtree_member(server, "fields", json_type_array)) {
        const char *name = jtree_get_string(field, "name"), *value = jtree_get_string(stored, name);

        /* The field's setting may have changed since the value was saved. */
        if (!credential_fault(field, value))
            jtree_append(values, json_object_new_string(scratch_printf("%s=%s", name, value)));
        size += strlen(value);
    }
    jtree_put_bytes(out, "account", jtree_get_bytes(grant, "account"));
    jtree_put_bytes(out, "url", jtree_get_bytes(grant, "url"));
    jtree_put_bytes(out, "token", jtree_get_bytes(grant, "accessToken"));
    return size;
}

static size_t add_user(const Supply *s, const char *user, json_object *servers) {
    json_object *by_server = credentials_read_all(user, s->pool);
    size_t size = 0;

    json_object_object_foreach(by_server, name, stored) {
        json_object *out = jtree_add_object(
            jtree_member(servers, name, json_type_array) ?: jtree_add_array(servers, name), NULL);

        jtree_put_string(out, "user", user);
        size += describe_credentials(portal_settings_find_server(name), stored, out);
    }
    return size;
}

static json_object *make_query(void) {
    json_object *request = pool_request("credentials");

    jtree_put_int(request, "generation", (int64_t)portal_settings.generation);
    return request;
}

static json_object *make_part(Supply *s, int64_t number) {
    json_object *request = make_query(), *servers = jtree_add_object(request, "servers"),
                *users = jtree_add_array(request, "users");
    size_t end = MIN(s->n_sent + PART_USERS, jtree_length(s->users));

    for (size_t size = 0; s->n_sent < end && size < PART_SIZE; s->n_sent++) {
        const char *user = jtree_get_string(json_object_array_get_idx(s->users, s->n_sent), "name");

        size += add_user(s, user, servers);
        if (s->since >= 0)
            jtree_append(users, json_object_new_string(user));
    }
    jtree_put_int(request, "since", s->since);
    jtree_put_int(request, "serial", s->serial);
    jtree_put_int(request, "part", number);
    jtree_put_bool(request, "isLast", s->n_sent == jtree_length(s->users));
    return request;
}

static bool send_part(Supply *s, int64_t number) {
    ScratchMark mark = scratch_mark();
    json_object *reply = pool_ask(s->pool, make_part(s, number));
    bool is_taken = jtree_get_bool(reply, "isTaken");

    if (*jtree_get_string(reply, "error"))
        log_warning("pool %s has not taken people's credentials, and will get them again: %s",
                    s->pool, jtree_get_string(reply, "error"));
    scratch_release_to(mark);
    return is_taken;
}

bool supply_credentials(const char *pool, bool full) {
    json_object *reply = pool_ask(pool, make_query());
    Supply s = {pool, jtree_get_int(reply, "serial"), db_serial()};
    int64_t number = 0;

    if (*jtree_get_string(reply, "error"))
        return false;
    if (full || s.since > s.serial)
        s.since = -1;
    s.users = db_rows("SELECT name FROM changes WHERE credentials_serial > $1",
                      scratch_number(MAX(s.since, 0)));
    do
        if (!send_part(&s, number++))
            return false;
    while (s.n_sent < jtree_length(s.users));
    return true;
}
