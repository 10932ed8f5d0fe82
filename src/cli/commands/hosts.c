/* mcp-relay hosts. */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "cli/common/commands.h"
#include "cli/common/instance.h"
#include "cli/common/text-table.h"
#include "lib/control/host-outcome.h"
#include "lib/control/pool-status.h"
#include "lib/json/json-writer.h"

static void print_table(json_object *hosts) {
    TextTable t;
    ShortText age;

    text_table_init(&t, (const char *[]){"HOST", ">PORT", "ADDRESS", "LAST ATTEMPT", ">AGO",
                                         ">ATTEMPTS", NULL});
    JTREE_FOREACH(host, hosts) {
        text_table_add(&t, "%s", jtree_get_string(host, "host"));
        text_table_add(&t, "%" PRId64, jtree_get_int(host, "port"));
        text_table_add(&t, "%s", jtree_get_bytes(host, "address").data ?: "-");
        text_table_add(&t, "%s", host_outcome_explain(host));
        text_table_add(&t, "%s",
                       format_age(difftime(time(NULL), jtree_get_int(host, "last")), &age));
        text_table_add(&t, "%" PRId64, jtree_get_int(host, "attempts"));
    }
    text_table_print(&t);
}

static void add_item(Buffer *list, const char *item) {
    AUTO_BUFFER Buffer quoted = {0};

    jwrite_string(&quoted, item);
    if (!strstr(buffer_string(list), buffer_string(&quoted)))
        buffer_printf(list, "%s%s", list->size > 0 ? ", " : "", buffer_string(&quoted));
}

static void print_hosts(const char *server, json_object *out) {
    json_object *hosts = jtree_member(out, "hosts", json_type_array);
    AUTO_BUFFER Buffer list = {0}, near = {0};

    if (!jtree_get_bool(out, "isWatched"))
        print_escaped("the connections of %s are not seen: that needs a sandbox whose network is "
                      "\"public\" or a list",
                      server);
    else if (jtree_length(hosts) == 0)
        print_escaped("%s has tried no host so far", server);
    if (jtree_length(hosts) == 0)
        return;

    print_table(hosts);
    JTREE_FOREACH(item, jtree_member(out, "network", json_type_array))
        add_item(&list, json_object_get_string(item));
    JTREE_FOREACH(host, hosts)
        if (slice_is(jtree_get_bytes(host, "reason"), "private") ||
            slice_is(jtree_get_bytes(host, "reason"), "own"))
            add_item(&near, jtree_get_string(host, "item"));
    printf("\nTo allow just these, put this in its \"sandbox\":\n    \"network\": [%s]\n",
           buffer_string(&list));
    if (near.size > 0)
        printf("Left out, since they are on this host or a private network: %s\n",
               buffer_string(&near));
    if (jtree_get_int(out, "dropped") > 0)
        printf("The list is incomplete: %" PRId64
               " earlier hosts have been forgotten for lack of room.\n",
               jtree_get_int(out, "dropped"));
}

static bool command_hosts(const Arguments *arguments, json_object *out) {
    static const char *const keys[] = {"isWatched", "hosts", "network", "dropped"};
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_JTREE json_object *request = control_request("hosts");
    AUTO_FREE char *pool = NULL;

    if (!instance_find(arguments, &instance) ||
        !(pool = instance_find_pool_of(&instance, arguments->operands[0])))
        return false;
    jtree_put_bytes(request, "server", slice_of(arguments->operands[0]));

    ControlTarget target = instance_target(&instance, pool);
    AUTO_JTREE json_object *reply = control_command(&target, request);
    if (!reply)
        return false;
    for (size_t i = 0; i < ELEMENTSOF(keys); i++)
        jtree_put(out, keys[i], json_object_get(json_object_object_get(reply, keys[i])));
    if (!arguments->json)
        print_hosts(arguments->operands[0], out);
    return true;
}

const Command hosts_commands[] = {
    {"hosts", NULL, "SERVER", 1, 1, TAKES_COMMON, NULL,
     .summary = "Show the hosts that a sandbox has tried, and the list to paste",
     .operate = command_hosts},
    {0},
};
