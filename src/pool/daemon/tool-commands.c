#include "pool/daemon/tool-commands.h"

#include <errno.h>

#include "pool/daemon/pool-daemon.h"
#include "pool/service/pinning.h"
#include "pool/service/prefetch.h"

/* A command that waits for a server's lists. */
typedef struct ToolsCommand {
    PrefetchWaiter waiter;
    Service *service;
    ControlCall *call;
    json_object *reply;
} ToolsCommand;

static void describe_tools(Service *service, json_object *reply, Slice tools, const char *failure) {
    jtree_put_bool(reply, "pin", service_server(service)->config.pin);
    jtree_put_bytes(reply, "tools", tools);
    if (failure)
        jtree_put_text(reply, "failure", slice_of(failure));
    pinning_describe_withheld(service, jtree_add_array(reply, "withheld"));
}

static void on_list_received(PrefetchWaiter *waiter, const PrefetchResult *fetched) {
    AUTO_FREE ToolsCommand *command = CONTAINER_OF(waiter, ToolsCommand, waiter);

    describe_tools(command->service, command->reply, fetched->tools, fetched->failure);
    control_finish(command->call);
}

const char *tools_command(void *daemon, json_object *request, json_object *reply,
                          ControlCall *call) {
    Service *service =
        services_find(((PoolDaemon *)daemon)->services, jtree_get_bytes(request, "server"));
    ToolsCommand *command = service ? malloc(sizeof *command) : NULL;

    if (!command)
        return service ? strerror(ENOMEM) : "it has no such server";
    *command = (ToolsCommand){{.done = on_list_received}, service, call, reply};

    const char *failure = prefetch_now(service, &command->waiter);
    if (failure) {
        describe_tools(service, reply, SLICE_NONE, failure);
        free(command);
    } else
        control_defer(call);
    return NULL;
}

const char *approve_command(void *daemon, json_object *request, json_object *reply,
                            ControlCall *call) {
    Service *service =
        services_find(((PoolDaemon *)daemon)->services, jtree_get_bytes(request, "server"));
    json_object *approved = jtree_add_array(reply, "approved");

    if (!service)
        return "it has no such server";
    if (!service_server(service)->config.pin)
        return "nothing of that server is withheld, since it does not have \"pin\": true";

    Digest hash;
    bool has_hash = digest_parse(jtree_get_bytes(request, "hash"), &hash);
    const char *failure = pinning_approve(service, jtree_get_bytes(request, "tool").data,
                                          has_hash ? &hash : NULL, approved);
    if (!failure && jtree_length(approved) > 0)
        service_notify_changed_policy(service, NULL, LIST_BIT(LIST_TOOLS));
    return failure;
}
