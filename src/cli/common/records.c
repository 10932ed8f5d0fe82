#include "cli/common/records.h"

#include "cli/common/send-config.h"
#include "cli/common/units.h"
#include "lib/base/strv.h"
#include "lib/json/json-scanner.h"

#define ANSWER_TIME (100 * SECOND)

/* Skips stopped pools: they hold no records, and connecting would start them. */
void records_collect(const Instance *instance) {
    AUTO_STRV char **pools = NULL;
    UnitName unit;

    instance_list_pools(instance, &pools);
    for (char **pool = pools; pool && *pool; pool++)
        if (!instance->installed || unit_is_active(unit_of_pool(*pool, "service", &unit)))
            flush_call_records(instance->runtime, *pool, instance->installed);
}

static ControlTarget telemetry_of(const Instance *instance) {
    ControlTarget target = instance_target(instance, TELEMETRY_NAME);

    target.timeout = ANSWER_TIME;
    return target;
}

/* Sends dummy queries, since a store saves what is pending before it answers one. */
void records_flush(const Instance *instance) {
    static const char *const commands[] = {"usage", "calls"};
    ControlTarget target = telemetry_of(instance);

    records_collect(instance);
    for (size_t i = 0; i < ELEMENTSOF(commands); i++) {
        AUTO_JTREE json_object *request = control_request(commands[i]), *reply = NULL;

        jtree_put_bytes(request, "since", SLICE("1s"));
        jtree_put_int(request, "limit", 1);
        jtree_put_strv(request, "by", (char *[]){"server", NULL});
        control_ask(&target, request, &reply);
    }
}

json_object *records_ask(const Instance *instance, json_object *request) {
    ControlTarget target = telemetry_of(instance);

    return control_command(&target, request);
}

void record_unwrap(json_object *row, const char *key) {
    Slice text = jtree_get_bytes(row, key);

    if (text.size > 0 && jtext_is_valid(text))
        jtree_put_verbatim(row, key, text);
}
