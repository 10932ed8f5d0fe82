#include "portal/publish/additions-link.h"

#include "lib/contract/addition.h"
#include "portal/publish/pools.h"
#include "portal/store/people.h"

#define ANSWER_TIME (35 * SECOND)

json_object *additions_request(const char *command, json_object *person) {
    json_object *request = pool_request(command);

    jtree_put_string(request, "user", jtree_get_string(person, "name"));
    jtree_put_string(request, "claims", person_claims(person));
    return request;
}

json_object *additions_ask(json_object *request) {
    const char *refusal = jtree_get_string(portal_settings.all, "addRefusal");
    json_object *reply =
        *refusal ? scratch_object() : pool_ask_within(ADDITIONS_NAME, request, ANSWER_TIME);
    Buffer lines = {0};

    JTREE_FOREACH(line, jtree_member(reply, "messages", json_type_array))
        buffer_printf(&lines, "%s%s", lines.size > 0 ? "\n" : "", json_object_get_string(line));

    const char *said = scratch_take_buffer(&lines),
               *error = *refusal ? refusal : jtree_get_string(reply, "error");
    jtree_put_string(reply, "said", said);
    if (*error ||
        (json_object_object_get(reply, "hasSucceeded") && !jtree_get_bool(reply, "hasSucceeded")))
        jtree_put_string(reply, "failure", *error ? error : *said ? said : "the log has the cause");
    return reply;
}
