#include "protocol/link/catalog.h"

#include <errno.h>

#include "base/json.h"
#include "base/strv.h"

const char *const endpoint_names[ENDPOINT_COUNT] = {"mcp", "sse", "message"};

static json_object *entry_to_json(const CatalogEntry *entry) {
    AUTO_JSON json_object *object = json_object_new_object();
    bool ok = json_put_bool(object, "anyJson", entry->any_json) &&
              json_put_bool(object, "stateless", entry->stateless) &&
              json_put_bool(object, "jsonOnly", entry->json_only);

    for (size_t i = 0; i < ENDPOINT_COUNT; i++)
        ok &= json_put(object, endpoint_names[i], json_object_new_string(entry->paths[i]));

    json_object *headers = json_add_array(object, "headers");
    for (char **header = entry->headers; header && *header; header++)
        json_append(headers, json_object_new_string(*header));
    return ok && json_length(headers) == strv_length(entry->headers) ? TAKE_PTR(object) : NULL;
}

void catalog_write(Buffer *out, const Catalog *catalog) {
    AUTO_JSON json_object *hello = json_object_new_object();
    json_object *servers = json_object_new_object();
    bool ok = json_put(hello, "servers", servers);

    for (size_t i = 0; ok && i < catalog->n_entries; i++)
        ok = json_put(servers, catalog->entries[i].name, entry_to_json(&catalog->entries[i]));
    json_write(out, ok ? hello : NULL);
}

static int entry_from_json(CatalogEntry *entry, const char *name, json_object *object) {
    entry->any_json = json_get_bool(object, "anyJson");
    entry->stateless = json_get_bool(object, "stateless");
    entry->json_only = json_get_bool(object, "jsonOnly");
    if (!(entry->name = strdup(name)))
        return -ENOMEM;
    JSON_FOREACH(header, json_member(object, "headers", json_type_array))
        if (strv_push(&entry->headers, slice_of(json_object_get_string(header))) < 0)
            return -ENOMEM;

    for (size_t i = 0; i < ENDPOINT_COUNT; i++) {
        json_object *path = json_member(object, endpoint_names[i], json_type_string);

        if (!path)
            return -EBADMSG;
        if (!(entry->paths[i] = strdup(json_object_get_string(path))))
            return -ENOMEM;
    }
    return 0;
}

int catalog_parse(Slice text, Catalog *catalog) {
    AUTO_JSON json_object *hello = json_parse(text);
    json_object *servers = json_member(hello, "servers", json_type_object);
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
    catalog_clear(catalog);
    *catalog = parsed;
    parsed = (Catalog){0};
    return 0;
}

void catalog_clear(Catalog *catalog) {
    for (size_t i = 0; i < catalog->n_entries; i++) {
        free(catalog->entries[i].name);
        strv_clear(&catalog->entries[i].headers);
        for (size_t j = 0; j < ENDPOINT_COUNT; j++)
            free(catalog->entries[i].paths[j]);
    }
    free(catalog->entries);
    *catalog = (Catalog){0};
}
