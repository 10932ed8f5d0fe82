#include "pool/service/call-notes.h"

#include "pool/core/secrets.h"
#include "pool/service/pool-call.h"
#include "pool/service/service-private.h"

CallNotes *call_notes(Call *call) {
    return *call_userdata(call) = call_notes_find(call) ?: calloc(1, sizeof(CallNotes));
}

void call_notes_free(Call *call) {
    CallNotes *notes = TAKE_PTR(*call_userdata(call));

    if (!notes)
        return;
    kept_message_free(&notes->original);
    free(notes->approver);
    for (size_t i = 0; i < RECORD_BODIES; i++)
        buffer_clear(&notes->bodies[i]);
    free(notes);
}

const Mask *pool_session_mask(PoolSession *s, bool *has_failed) {
    const Server *server = &s->service->server;
    Placement *p = placement_of(s);

    if (!p->credentials.env)
        return server->mask;
    if (p->mask_serial != server->policy_serial) {
        mask_free(&p->mask);
        *has_failed = secrets_add_to_mask(&p->mask, &server->config, p->credentials.env) < 0;
        p->mask_serial = *has_failed ? 0 : server->policy_serial;
    }
    return p->mask;
}

bool call_notes_keep_arguments(Call *call, const Message *request) {
    PoolSession *s = pool_call_session(call);
    const ServerConfig *config = &s->service->server.config;
    bool has_failed = false, is_call = request->method == METHOD_TOOL_CALL;

    if (is_call ? config->recording == RECORDS_NO_BODY
                : config->recording != RECORDS_ALL || !method_names_task(request->method))
        return true;

    /* Nothing says which of two "arguments" the server will take. */
    Slice arguments =
        message_get(request, !is_call || request->found->ambiguous & JSON_BIT(FIELD_ARGUMENTS)
                                 ? FIELD_PARAMS
                                 : FIELD_ARGUMENTS);
    const Mask *mask = pool_session_mask(s, &has_failed);
    CallNotes *notes = has_failed ? NULL : call_notes(call);
    if (!notes)
        return false;
    notes->cut_bodies = recorded_body_write(&notes->bodies[RECORD_ARGUMENTS], &config->mask, mask,
                                            arguments.data ? arguments : SLICE("{}"));
    return !notes->bodies[RECORD_ARGUMENTS].failed;
}

void call_notes_keep_result(Call *call, Slice result) {
    CallNotes *notes = call_notes_find(call);

    if (!notes || pool_call_session(call)->service->server.config.recording != RECORDS_ALL)
        return;
    buffer_reset(&notes->bodies[RECORD_RESULT]);
    if (recorded_body_write(&notes->bodies[RECORD_RESULT], NULL, NULL, result))
        notes->cut_bodies |= 1 << RECORD_RESULT;
}
