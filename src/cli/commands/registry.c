/* mcp-relay search, and the look-up for mcp-relay add. */
#include "cli/commands/registry.h"

#include <stdio.h>

#include "cli/common/commands.h"
#include "cli/common/config-location.h"
#include "cli/common/subprocess.h"
#include "cli/common/text-table.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/contract/install.h"

#define WORDS_MAX 8

static json_object *ask(const RelayConfig *relay, const char *action, char *const *words) {
    AUTO_FREE char *program = NULL;
    AUTO_STRV char **argv = NULL;
    AUTO_BUFFER Buffer output = {0};

    /* Do not fall back to the default registry: the broken settings may name a private one. */
    if (relay->front_is_faulty || !relay->front.registry) {
        log_error("the relay's settings have an error; see 'mcp-relay check'");
        return NULL;
    }
    if (path_find_program(INSTALL_PROGRAM, &program) < 0 ||
        strv_extend(&argv, (char *[]){program, INSTALL_REGISTRY_OPTION, (char *)action,
                                      relay->front.registry, NULL}) < 0 ||
        strv_extend(&argv, words) < 0 || !subprocess_run_own(argv, &output))
        return NULL;
    return jtree_parse(buffer_slice(&output));
}

json_object *registry_show(const RelayConfig *relay, const char *reference) {
    AUTO_FREE char *name = strndup(reference, strcspn(reference, "@"));
    char *version = strchr(reference, '@') ? strchr(reference, '@') + 1 : "latest";

    return name ? ask(relay, "show", (char *[]){name, version, NULL}) : NULL;
}

static void add_ways(json_object *server, json_object *ways) {
    JTREE_FOREACH(package, jtree_member(server, "packages", json_type_array))
        jtree_append(ways, json_object_new_string(jtree_get_string(package, "registryType")));
    if (jtree_length(jtree_member(server, "remotes", json_type_array)) > 0)
        jtree_append(ways, json_object_new_string("remote"));
}

static void print_servers(json_object *servers) {
    TextTable t;

    text_table_init(&t, (const char *[]){"NAME", "VERSION", "AS", "DESCRIPTION", NULL});
    JTREE_FOREACH(server, servers) {
        AUTO_BUFFER Buffer ways = {0};

        JTREE_FOREACH(way, jtree_member(server, "as", json_type_array))
            buffer_printf(&ways, "%s%s", ways.size > 0 ? "," : "", json_object_get_string(way));
        text_table_add(&t, "%.200s", jtree_get_string(server, "name"));
        text_table_add(&t, "%.40s", jtree_get_string(server, "version"));
        text_table_add(&t, "%.40s", buffer_string(&ways));
        text_table_add(
            &t, "%s%.400s",
            strcmp(jtree_get_string(server, "status"), "deprecated") == 0 ? "(deprecated) " : "",
            jtree_get_string(server, "description"));
    }
    text_table_print(&t);
}

static json_object *search(const Arguments *a) {
    CLEANUP(config_location_clear) ConfigLocation location = {0};
    AUTO_STRV char **words = NULL;

    for (char *const *given = a->operands; *given; given++)
        for (Slice rest = slice_of(*given), word; rest.size > 0;) {
            slice_split(&rest, ' ', &word);
            if (word.size > 0 && strv_push(&words, word) < 0)
                return NULL;
        }
    if (!words || strv_length(words) > WORDS_MAX) {
        log_error("give 1 to %d words to search for", WORDS_MAX);
        return NULL;
    }
    return config_location_find(a, true, &location) ? ask(&location.relay, "search", words) : NULL;
}

static bool command_search(const Arguments *a, json_object *out) {
    static const char *const keys[] = {"name", "version", "description", "status"};
    AUTO_JTREE json_object *result = search(a);
    json_object *servers = jtree_add_array(out, "servers");

    JTREE_FOREACH(found, jtree_member(result, "servers", json_type_array)) {
        json_object *server = jtree_add_object(servers, NULL);

        for (size_t i = 0; i < ELEMENTSOF(keys); i++)
            jtree_put_text(server, keys[i], jtree_get_bytes(found, keys[i]));
        add_ways(found, jtree_add_array(server, "as"));
    }
    if (result && !a->json && jtree_length(servers) > 0)
        print_servers(servers);
    else if (result && !a->json)
        puts("no server is found; the registry searches by name, so one of the words must be in "
             "that");
    if (jtree_get_bool(result, "isPartial"))
        log_warning("the registry has more than were read; search for a rarer word");
    return result;
}

const Command search_commands[] = {
    {"search", NULL, "WORD...", 1, OPERANDS_MAX, TAKES_COMMON | TAKES_CONFIG, NULL,
     .summary = "Look for servers in the MCP registry", .operate = command_search},
    {0},
};
