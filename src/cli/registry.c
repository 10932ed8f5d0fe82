/* mcp-relay search, and the look-up for mcp-relay add. */
#include "cli/registry.h"

#include <stdio.h>

#include "base/log.h"
#include "base/path.h"
#include "base/strv.h"
#include "cli/config-place.h"
#include "cli/table.h"
#include "cli/tool.h"

#define WORDS_MAX 8

static json_object *ask(const Setup *setup, const char *action, char *const *words) {
    AUTO_FREE char *program = NULL;
    AUTO_STRV char **argv = NULL;
    AUTO_BUFFER Buffer output = {0};

    /* The default would stand in for a private one. */
    if (setup->front_is_faulty || !setup->front.registry) {
        log_error("the relay's settings have an error; see 'mcp-relay check'");
        return NULL;
    }
    if (path_find_program("mcp-relay-registry", &program) < 0 ||
        strv_extend(&argv, (char *[]){program, (char *)action, setup->front.registry, NULL}) < 0 ||
        strv_extend(&argv, words) < 0 || !tool_run_own(argv, &output))
        return NULL;
    return json_parse(buffer_slice(&output));
}

json_object *registry_show(const Setup *setup, const char *reference) {
    AUTO_FREE char *name = strndup(reference, strcspn(reference, "@"));
    char *version = strchr(reference, '@') ? strchr(reference, '@') + 1 : "latest";

    return name ? ask(setup, "show", (char *[]){name, version, NULL}) : NULL;
}

static void add_ways(json_object *server, json_object *ways) {
    JSON_FOREACH(package, json_member(server, "packages", json_type_array))
        json_append(ways, json_object_new_string(json_get_string(package, "registryType")));
    if (json_length(json_member(server, "remotes", json_type_array)) > 0)
        json_append(ways, json_object_new_string("remote"));
}

static void print_servers(json_object *servers) {
    TextTable t;

    text_table_init(&t, (const char *[]){"NAME", "VERSION", "AS", "DESCRIPTION", NULL});
    JSON_FOREACH(server, servers) {
        AUTO_BUFFER Buffer ways = {0};

        JSON_FOREACH(way, json_member(server, "as", json_type_array))
            buffer_printf(&ways, "%s%s", ways.size > 0 ? "," : "", json_object_get_string(way));
        text_table_add(&t, "%.200s", json_get_string(server, "name"));
        text_table_add(&t, "%.40s", json_get_string(server, "version"));
        text_table_add(&t, "%.40s", buffer_string(&ways));
        text_table_add(
            &t, "%s%.400s",
            strcmp(json_get_string(server, "status"), "deprecated") == 0 ? "(deprecated) " : "",
            json_get_string(server, "description"));
    }
    text_table_print(&t);
}

static json_object *search(const Arguments *a) {
    CLEANUP(config_place_clear) ConfigPlace place = {0};
    AUTO_STRV char **words = NULL;

    for (char **given = a->words; *given; given++)
        for (Slice rest = slice_of(*given), word; rest.size > 0;) {
            slice_split(&rest, ' ', &word);
            if (word.size > 0 && strv_push(&words, word) < 0)
                return NULL;
        }
    if (!words || strv_length(words) > WORDS_MAX) {
        log_error("give 1 to %d words to search for", WORDS_MAX);
        return NULL;
    }
    return config_place_find(a, true, &place) ? ask(&place.setup, "search", words) : NULL;
}

bool command_search(const Arguments *a, json_object *out) {
    static const char *const keys[] = {"name", "version", "description", "status"};
    AUTO_JSON json_object *result = search(a);
    json_object *servers = json_add_array(out, "servers");

    JSON_FOREACH(found, json_member(result, "servers", json_type_array)) {
        json_object *server = json_add_object(servers, NULL);

        for (size_t i = 0; i < ELEMENTSOF(keys); i++)
            json_put_text(server, keys[i], json_get_bytes(found, keys[i]));
        add_ways(found, json_add_array(server, "as"));
    }
    if (result && !a->json && json_length(servers) > 0)
        print_servers(servers);
    else if (result && !a->json)
        puts("no server is found; the registry searches by name, so one of the words must be in "
             "that");
    if (json_get_bool(result, "isPartial"))
        log_warning("the registry has more than were read; search for a rarer word");
    return result;
}
