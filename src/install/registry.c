#include "install/registry.h"
#include <stdio.h>
#include <sysexits.h>

#include "lib/base/log.h"
#include "lib/http-client/fetch.h"
#include "lib/http/form.h"

#define SERVERS_PATH "/v0.1/servers"
#define PAGE_SIZE "50"
#define PAGES_MAX 10

static json_object *fetch(const char *url, const char *name) {
    CLEANUP(http_document_clear) HttpDocument fetched = {0};
    AUTO_BUFFER Buffer problem = {0};
    json_object *answer = NULL;

    if (http_fetch(&(HttpClientRequest){.url = url,
                                        .headers = (char *[]){"Accept: application/json", NULL}},
                   &fetched, &problem) &&
        !(answer = http_document_json(&fetched)))
        log_error("%s: the registry's answer is no JSON object", url);
    else if (!answer && name && fetched.status == 404)
        log_error("the registry has no such server or version: %s; try 'mcp-relay search'", name);
    else if (!answer)
        log_error("the registry cannot be asked: %s", buffer_string(&problem));
    return answer;
}

/* Returns the server.json in a ServerResponse, or NULL. */
static json_object *unwrap(json_object *response, bool *is_latest) {
    json_object *server = jtree_member(response, "server", json_type_object),
                *official =
                    jtree_member(jtree_member(response, "_meta", json_type_object),
                                 "io.modelcontextprotocol.registry/official", json_type_object);

    *is_latest = !jtree_member(official, "isLatest", json_type_boolean) ||
                 jtree_get_bool(official, "isLatest");
    jtree_put_bytes(server, "status",
                    slice_of(jtree_get_bytes(official, "status").data ?: "active"));
    return server;
}

static bool has_all_words(json_object *server, char *const *words) {
    for (; *words; words++)
        if (!strcasestr(jtree_get_string(server, "name"), *words) &&
            !strcasestr(jtree_get_string(server, "title"), *words) &&
            !strcasestr(jtree_get_string(server, "description"), *words))
            return false;
    return true;
}

/* A registry searches for one word, and only in names. `found` collects the servers by name. */
static bool search_for(const char *base, const char *word, char *const *words, json_object *found,
                       bool *is_partial) {
    AUTO_JTREE json_object *page = NULL;
    const char *cursor = "";

    for (int n = 0; n == 0 || (*cursor && n < PAGES_MAX); n++) {
        AUTO_BUFFER Buffer url = {0};
        bool is_latest;

        buffer_printf(&url, "%s" SERVERS_PATH "?version=latest&limit=" PAGE_SIZE, base);
        form_add(&url, "search", word);
        form_add(&url, "cursor", cursor);
        jtree_unref(&page);
        if (!(page = fetch(buffer_string(&url), NULL)))
            return false;
        if (!json_object_object_get_ex(page, "servers", NULL)) {
            log_error("%s is no MCP registry: its answer lists no servers", base);
            return false;
        }
        JTREE_FOREACH(response, jtree_member(page, "servers", json_type_array)) {
            json_object *server = unwrap(response, &is_latest);

            if (is_latest && strcmp(jtree_get_string(server, "status"), "deleted") != 0 &&
                has_all_words(server, words))
                jtree_put(found, jtree_get_string(server, "name"), json_object_get(server));
        }
        cursor = jtree_get_string(jtree_member(page, "metadata", json_type_object), "nextCursor");
    }
    *is_partial |= *cursor != '\0';
    return true;
}

static json_object *search(const char *base, char *const *words) {
    AUTO_JTREE json_object *found = json_object_new_object(), *result = json_object_new_object();
    json_object *servers = jtree_add_array(result, "servers");
    bool is_partial = false;

    for (char *const *word = words; *word; word++)
        if (!found || !search_for(base, *word, words, found, &is_partial))
            return NULL;
    json_object_object_foreach(found, name, server) if (*name)
        jtree_append(servers, json_object_get(server));
    jtree_put_bool(result, "isPartial", is_partial);
    return TAKE_PTR(result);
}

static json_object *show(const char *base, const char *name, const char *version) {
    AUTO_BUFFER Buffer url = {0};

    buffer_printf(&url, "%s" SERVERS_PATH "/", base);
    form_write_text(&url, slice_of(name));
    buffer_append(&url, SLICE("/versions/"));
    form_write_text(&url, slice_of(version));

    AUTO_JTREE json_object *response = fetch(buffer_string(&url), name);
    json_object *server = unwrap(response, &(bool){0});
    if (response && !server)
        log_error("%s is no MCP registry: its answer has no server", base);
    return json_object_get(server);
}

int registry_main(int argc, char **argv) {
    bool is_search = argc > 2 && strcmp(argv[0], "search") == 0;

    log_open("mcp-relay", false);
    if (!is_search && (argc != 4 || strcmp(argv[0], "show") != 0))
        return EX_USAGE;

    AUTO_JTREE json_object *result =
        is_search ? search(argv[1], argv + 2) : show(argv[1], argv[2], argv[3]);
    return result && puts(json_object_to_json_string(result)) >= 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
