/*
 * mcp-relay-registry: asks a registry with the API of the official MCP Registry, for mcp-relay. It
 * is a program of its own, so that no other command has to load libcurl.
 *
 *   search URL WORD...     prints {"servers": [server.json...], "isPartial": BOOL}
 *   show URL NAME VERSION  prints that server.json
 *
 * Each server.json gets the registry's "status" for it.
 */
#include <stdio.h>
#include <sysexits.h>

#include "base/log.h"
#include "protocol/http/form.h"
#include "web/fetch.h"

#define SERVERS_PATH "/v0.1/servers"
#define PAGE_SIZE "50"
#define PAGES_MAX 10

static json_object *fetch(const char *url, const char *name) {
    CLEANUP(fetched_clear) Fetched fetched = {0};
    AUTO_BUFFER Buffer problem = {0};
    json_object *answer = NULL;

    if (web_fetch(
            &(WebRequest){.url = url, .headers = (char *[]){"Accept: application/json", NULL}},
            &fetched, &problem) &&
        !(answer = fetched_json(&fetched)))
        log_error("%s: the registry's answer is no JSON object", url);
    else if (!answer && name && fetched.status == 404)
        log_error("the registry has no such server or version: %s; try 'mcp-relay search'", name);
    else if (!answer)
        log_error("the registry cannot be asked: %s", buffer_string(&problem));
    return answer;
}

/* Of a ServerResponse. NULL if it has none. */
static json_object *unwrap(json_object *response, bool *is_latest) {
    json_object *server = json_member(response, "server", json_type_object),
                *official =
                    json_member(json_member(response, "_meta", json_type_object),
                                "io.modelcontextprotocol.registry/official", json_type_object);

    *is_latest = !json_member(official, "isLatest", json_type_boolean) ||
                 json_get_bool(official, "isLatest");
    json_put_bytes(server, "status", slice_of(json_get_bytes(official, "status").data ?: "active"));
    return server;
}

static bool has_all_words(json_object *server, char *const *words) {
    for (; *words; words++)
        if (!strcasestr(json_get_string(server, "name"), *words) &&
            !strcasestr(json_get_string(server, "title"), *words) &&
            !strcasestr(json_get_string(server, "description"), *words))
            return false;
    return true;
}

/* A registry looks for one word, and only in names. `found` has the servers by name. */
static bool search_for(const char *base, const char *word, char *const *words, json_object *found,
                       bool *is_partial) {
    AUTO_JSON json_object *page = NULL;
    const char *cursor = "";

    for (int n = 0; n == 0 || (*cursor && n < PAGES_MAX); n++) {
        AUTO_BUFFER Buffer url = {0};
        bool is_latest;

        buffer_printf(&url, "%s" SERVERS_PATH "?version=latest&limit=" PAGE_SIZE, base);
        form_add(&url, "search", word);
        form_add(&url, "cursor", cursor);
        json_unref(&page);
        if (!(page = fetch(buffer_string(&url), NULL)))
            return false;
        if (!json_object_object_get_ex(page, "servers", NULL)) {
            log_error("%s is no MCP registry: its answer lists no servers", base);
            return false;
        }
        JSON_FOREACH(response, json_member(page, "servers", json_type_array)) {
            json_object *server = unwrap(response, &is_latest);

            if (is_latest && strcmp(json_get_string(server, "status"), "deleted") != 0 &&
                has_all_words(server, words))
                json_put(found, json_get_string(server, "name"), json_object_get(server));
        }
        cursor = json_get_string(json_member(page, "metadata", json_type_object), "nextCursor");
    }
    *is_partial |= *cursor != '\0';
    return true;
}

static json_object *search(const char *base, char *const *words) {
    AUTO_JSON json_object *found = json_object_new_object(), *result = json_object_new_object();
    json_object *servers = json_add_array(result, "servers");
    bool is_partial = false;

    for (char *const *word = words; *word; word++)
        if (!found || !search_for(base, *word, words, found, &is_partial))
            return NULL;
    json_object_object_foreach(found, name, server) if (*name)
        json_append(servers, json_object_get(server));
    json_put_bool(result, "isPartial", is_partial);
    return TAKE_PTR(result);
}

static json_object *show(const char *base, const char *name, const char *version) {
    AUTO_BUFFER Buffer url = {0};

    buffer_printf(&url, "%s" SERVERS_PATH "/", base);
    form_write_text(&url, slice_of(name));
    buffer_append(&url, SLICE("/versions/"));
    form_write_text(&url, slice_of(version));

    AUTO_JSON json_object *response = fetch(buffer_string(&url), name);
    json_object *server = unwrap(response, &(bool){0});
    if (response && !server)
        log_error("%s is no MCP registry: its answer has no server", base);
    return json_object_get(server);
}

int main(int argc, char **argv) {
    bool is_search = argc > 3 && strcmp(argv[1], "search") == 0;

    log_open("mcp-relay", false);
    if (!is_search && (argc != 5 || strcmp(argv[1], "show") != 0)) {
        fputs("mcp-relay-registry is started by mcp-relay, not by hand\n", stderr);
        return EX_USAGE;
    }

    AUTO_JSON json_object *result =
        is_search ? search(argv[2], argv + 3) : show(argv[2], argv[3], argv[4]);
    return result && puts(json_object_to_json_string(result)) >= 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
