#include "lib/contract/link.h"

#include <errno.h>
#include <stdio.h>

#include "lib/base/strv.h"
#include "lib/json/json-tree.h"

const char *const endpoint_names[ENDPOINT_COUNT] = {"mcp", "sse", "message"};

static json_object *entry_to_json(const CatalogEntry *entry) {
    AUTO_JTREE json_object *object = json_object_new_object();
    bool ok = jtree_put_bool(object, "anyJson", entry->any_json) &&
              jtree_put_bool(object, "stateless", entry->stateless) &&
              jtree_put_bool(object, "jsonOnly", entry->json_only) &&
              jtree_put_bool(object, "remote", entry->is_remote);

    for (size_t i = 0; i < ENDPOINT_COUNT; i++)
        ok &= jtree_put(object, endpoint_names[i], json_object_new_string(entry->paths[i]));

    ok = ok && jtree_put_strv(object, "headers", entry->headers) &&
         jtree_put_bytes(object, "prefix", slice_of(entry->prefix)) &&
         (!entry->only_allowed || jtree_put_strv(object, "allow", entry->allow)) &&
         jtree_put_bool(object, "byUser", entry->is_by_user) &&
         jtree_put_bool(object, "cutsResults", entry->cuts_results) &&
         jtree_put_bool(object, "keepsNoState", entry->keeps_no_state) &&
         jtree_put_int(object, "sessionTimeoutUsec", (int64_t)entry->session_timeout) &&
         jtree_put_int(object, "reconnectTimeoutUsec", (int64_t)entry->reconnect_timeout);
    return ok ? TAKE_PTR(object) : NULL;
}

void catalog_write(Buffer *out, const Catalog *catalog) {
    AUTO_JTREE json_object *hello = json_object_new_object();
    json_object *servers = json_object_new_object();
    bool ok = jtree_put(hello, "servers", servers) &&
              jtree_put_bytes(hello, "via", slice_of(catalog->via));

    for (size_t i = 0; ok && i < catalog->n_entries; i++)
        ok = jtree_put(servers, catalog->entries[i].name, entry_to_json(&catalog->entries[i]));
    jtree_write(out, ok ? hello : NULL);
}

static int entry_from_json(CatalogEntry *entry, const char *name, json_object *object) {
    entry->any_json = jtree_get_bool(object, "anyJson");
    entry->stateless = jtree_get_bool(object, "stateless");
    entry->json_only = jtree_get_bool(object, "jsonOnly");
    entry->is_remote = jtree_get_bool(object, "remote");
    entry->only_allowed = jtree_member(object, "allow", json_type_array);
    entry->is_by_user = jtree_get_bool(object, "byUser");
    entry->cuts_results = jtree_get_bool(object, "cutsResults");
    entry->keeps_no_state = jtree_get_bool(object, "keepsNoState");
    entry->session_timeout = (usec_t)jtree_get_int(object, "sessionTimeoutUsec");
    entry->reconnect_timeout = (usec_t)jtree_get_int(object, "reconnectTimeoutUsec");
    if (!(entry->name = strdup(name)) || !jtree_get_strv(object, "headers", &entry->headers) ||
        !jtree_get_strv(object, "allow", &entry->allow) ||
        !(entry->prefix = strdup(jtree_get_string(object, "prefix"))))
        return -ENOMEM;

    for (size_t i = 0; i < ENDPOINT_COUNT; i++) {
        json_object *path = jtree_member(object, endpoint_names[i], json_type_string);

        if (!path)
            return -EBADMSG;
        if (!(entry->paths[i] = strdup(json_object_get_string(path))))
            return -ENOMEM;
    }
    return 0;
}

int catalog_parse(Slice text, Catalog *catalog) {
    AUTO_JTREE json_object *hello = jtree_parse(text);
    json_object *servers = jtree_member(hello, "servers", json_type_object);
    CLEANUP(catalog_clear) Catalog parsed = {0};

    if (!servers)
        return -EBADMSG;
    parsed.entries = calloc(json_object_object_length(servers) + 1, sizeof *parsed.entries);
    if (!parsed.entries)
        return -ENOMEM;

    json_object_object_foreach(servers, name, object) {
        int r = entry_from_json(&parsed.entries[parsed.n_entries++], name, object);

        if (r < 0)
            return r;
    }
    snprintf(parsed.via, sizeof parsed.via, "%s", jtree_get_string(hello, "via"));
    catalog_clear(catalog);
    *catalog = parsed;
    parsed = (Catalog){0};
    return 0;
}

int catalog_entry_copy(CatalogEntry *to, const CatalogEntry *from) {
    AUTO_JTREE json_object *object = entry_to_json(from);

    return object ? entry_from_json(to, from->name, object) : -ENOMEM;
}

bool catalog_entry_is_same_member(const CatalogEntry *a, const CatalogEntry *b) {
    return slice_equal(slice_of(a->prefix), slice_of(b->prefix)) &&
           strv_equal(a->headers, b->headers) && strv_equal(a->allow, b->allow) &&
           a->only_allowed == b->only_allowed && a->stateless == b->stateless;
}

void catalog_entry_clear(CatalogEntry *entry) {
    free(entry->name);
    free(entry->prefix);
    strv_clear(&entry->headers);
    strv_clear(&entry->allow);
    for (size_t i = 0; i < ENDPOINT_COUNT; i++)
        free(entry->paths[i]);
    *entry = (CatalogEntry){0};
}

void catalog_clear(Catalog *catalog) {
    for (size_t i = 0; i < catalog->n_entries; i++)
        catalog_entry_clear(&catalog->entries[i]);
    free(catalog->entries);
    *catalog = (Catalog){0};
}
