#include "pool/daemon/tool-commands.h"

#include <errno.h>

#include "pool/daemon/pool-daemon.h"
#include "pool/service/learner.h"
#include "pool/service/pinning.h"

/* A command that waits for a server's lists. */
typedef struct Inquiry {
    LearnerWaiter waiter;
    Service *service;
    ControlCall *call;
    json_object *reply;
} Inquiry;

static void describe_tools(Service *service, json_object *reply, Slice tools, const char *failure) {
    json_put_bool(reply, "pin", service_server(service)->config.pin);
    json_put_bytes(reply, "tools", tools);
    if (failure)
        json_put_text(reply, "failure", slice_of(failure));
    pinning_describe_withheld(service, json_add_array(reply, "withheld"));
}

static void on_learned(LearnerWaiter *waiter, const Survey *survey) {
    AUTO_FREE Inquiry *inquiry = CONTAINER_OF(waiter, Inquiry, waiter);

    describe_tools(inquiry->service, inquiry->reply, survey->tools, survey->failure);
    control_finish(inquiry->call);
}

const char *tools_command(void *daemon, json_object *request, json_object *reply,
                          ControlCall *call) {
    Service *service =
        services_find(((PoolDaemon *)daemon)->services, json_get_bytes(request, "server"));
    Inquiry *inquiry = service ? malloc(sizeof *inquiry) : NULL;

    if (!inquiry)
        return service ? strerror(ENOMEM) : "it has no such server";
    *inquiry = (Inquiry){{.done = on_learned}, service, call, reply};

    const char *failure = service_learn_now(service, &inquiry->waiter);
    if (failure) {
        describe_tools(service, reply, SLICE_NONE, failure);
        free(inquiry);
    } else
        control_defer(call);
    return NULL;
}

const char *approve_command(void *daemon, json_object *request, json_object *reply,
                            ControlCall *call) {
    Service *service =
        services_find(((PoolDaemon *)daemon)->services, json_get_bytes(request, "server"));
    json_object *approved = json_add_array(reply, "approved");

    if (!service)
        return "it has no such server";
    if (!service_server(service)->config.pin)
        return "nothing of that server is withheld, since it does not have \"pin\": true";

    Digest hash;
    bool has_hash = digest_parse(json_get_bytes(request, "hash"), &hash);
    const char *failure = pinning_approve(service, json_get_bytes(request, "tool").data,
                                          has_hash ? &hash : NULL, approved);
    if (!failure && json_length(approved) > 0)
        service_tell_of_changed_policy(service, NULL, LIST_BIT(LIST_TOOLS));
    return failure;
}
