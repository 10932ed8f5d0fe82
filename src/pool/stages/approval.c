/* Holds a call that a rule asks about, until it has been approved as it is. */
#include "lib/base/strv.h"
#include "lib/json/json-digest.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "pool/core/secrets.h"
#include "pool/service/approval-wait.h"
#include "pool/service/call-notes.h"
#include "pool/service/confirmation.h"
#include "pool/service/pinning.h"
#include "pool/stages/stage-list.h"

static const CallRule *rule_that_asks(const Ruling *ruling, size_t index) {
    const CallRule *const *all = (const CallRule *const *)ruling->asks.data;

    return index < ruling->asks.size / sizeof(const CallRule *) ? all[index] : NULL;
}

static Slice arguments_of(const StagedCall *c) {
    return message_has(&c->request, FIELD_ARGUMENTS) ? message_get(&c->request, FIELD_ARGUMENTS)
                                                     : SLICE("{}");
}

/* With the approvers in it, an approval does not outlast a change of who must give it. */
static Digest key_of(const StagedCall *c) {
    Digest tool = jtext_digest(message_get(&c->request, FIELD_NAME), NULL),
           arguments = jtext_digest_up_to(arguments_of(c), APPROVAL_ARGUMENTS_MAX);
    Digest key = digest_of_list((Slice[]){c->caller.user, claims_find_since(c->caller.claims),
                                          slice_of(c->server->config.name), digest_slice(&tool),
                                          digest_slice(&arguments)},
                                5);
    const CallRule *rule;

    for (size_t i = 0; (rule = rule_that_asks(&c->ruling, i)); i++) {
        key = digest_of(digest_slice(&key));
        for (char **pattern = rule->approvers; pattern && *pattern; pattern++)
            key = digest_of_list((Slice[]){digest_slice(&key), slice_of(*pattern)}, 2);
    }
    return key;
}

static bool add_needs(json_object *needs, const StagedCall *c) {
    const CallRule *rule;
    bool ok = true;

    for (size_t i = 0; (rule = rule_that_asks(&c->ruling, i)); i++) {
        json_object *need = jtree_add_object(needs, NULL);
        AUTO_BUFFER Buffer reason = {0};

        rule_text_write(&reason, rule->reason ?: "", c->caller.user, false);
        ok &= jtree_put_text(need, "reason", slice_of(buffer_string(&reason))) &&
              (!rule->approvers || jtree_put_strv(need, "approvers", rule->approvers));
    }
    return ok;
}

/* Only known secrets are masked, and no pattern: an approver must see what will be sent. */
static json_object *describe(StagedCall *c) {
    AUTO_JTREE json_object *details = json_object_new_object();
    AUTO_BUFFER Buffer masked = {0}, tool = {0};
    bool has_failed = false;
    Slice arguments = c->server->config.mask.is_on &&
                              mask_write(&masked, pool_session_mask(c->session, &has_failed),
                                         arguments_of(c), true)
                          ? buffer_slice(&masked)
                          : arguments_of(c);

    jtext_write_content(&tool, message_get(&c->request, FIELD_NAME));
    bool ok = !has_failed && !masked.failed && !tool.failed &&
              jtree_put_bytes(details, "user", c->caller.user) &&
              jtree_put_bytes(details, "server", slice_of(c->server->config.name)) &&
              jtree_put_text(details, "tool", slice_of(buffer_string(&tool))) &&
              jtree_put_bytes(details, "arguments", arguments) &&
              jtree_put_text(details, "app",
                             slice_of(session_info(pool_session_http(c->session))->client)) &&
              jtree_put_text(details, "address", call_info(c->call)->address) &&
              add_needs(jtree_add_array(details, "needs"), c);
    return ok ? TAKE_PTR(details) : NULL;
}

static bool can_confirm(const StagedCall *c) {
    const ClientInfo *client = client_info(call_client(c->call));

    return client->is_stateless
               ? confirmation_is_possible(message_get(&c->request, FIELD_META_CAPABILITIES))
               : client->has_session && confirmation_is_possible(jtext_find(
                                            slice_of(client->handshake), "capabilities"));
}

/* Returns why nobody could be asked about this call, or NULL. */
static const char *find_obstacle(const StagedCall *c) {
    Slice name = message_get(&c->request, FIELD_NAME);
    const CallRule *rule;

    if (!jtext_is_string(name) || name.size > RULED_NAME_MAX ||
        c->request.found->ambiguous & JSON_BIT(FIELD_ARGUMENTS))
        return "its name or its \"arguments\" can be read in more than one way";
    if (arguments_of(c).size > APPROVAL_ARGUMENTS_MAX)
        return "its arguments are larger than 256 KiB, the most that an approver is shown";
    for (size_t i = 0;
         !c->server->pool->shared.has_portal && (rule = rule_that_asks(&c->ruling, i)); i++)
        if (!rule->approvers && !can_confirm(c))
            return "the user cannot be asked: their client takes no form elicitation, and there "
                   "is no portal";
        else if (strv_equal(rule->approvers, (char *[]){APPROVER_SELF, NULL}))
            return "the user cannot be asked: there is no portal to sign in at";
    return NULL;
}

static StageVerdict refuse(StagedCall *c, const char *obstacle) {
    AUTO_BUFFER Buffer cause = {0}, text = {0};

    buffer_printf(&cause, "it needs approval (%s), but %s", c->ruling.rule->name, obstacle);
    buffer_printf(&text, "This call has not run: it needs approval, but %s.", obstacle);
    pool_call_refuse(c->call, &text, buffer_string(&cause));
    return STAGE_DONE;
}

static bool is_withheld(const StagedCall *c) {
    AUTO_FREE char *name =
        c->server->config.pin ? jtext_string_dup(message_get(&c->request, FIELD_NAME)) : NULL;

    return name && pinning_withholds(pool_session_service(c->session), name);
}

/* Is the same for a server's questions, and for the retry that answers just those. */
static Digest round_of(Slice state, Slice inputs) {
    Digest round = jtext_digest(state.data ? state : SLICE("null"), NULL);

    for (Slice rest = jtext_is_object(inputs) ? jtext_inside(inputs) : SLICE_NONE, key;
         (key = jtext_take_token(&rest)).data; jtext_take_token(&rest)) {
        Digest one = jtext_digest(key, NULL);

        one = digest_of(digest_slice(&one));
        for (size_t i = 0; i < sizeof round.bytes; i++)
            round.bytes[i] ^= one.bytes[i];
    }
    return round;
}

static bool has_input(const StagedCall *c) {
    return message_has(&c->request, FIELD_REQUEST_STATE) ||
           message_has(&c->request, FIELD_INPUT_RESPONSES);
}

static bool continues_approved_call(StagedCall *c, const Digest *key) {
    const CallNotes *notes = call_notes_find(c->call);
    Digest round = round_of(message_get(&c->request, FIELD_REQUEST_STATE),
                            message_get(&c->request, FIELD_INPUT_RESPONSES));

    return (notes && notes->n_rounds > 0 && digest_equal(&notes->approved_key, key)) ||
           approval_waits_take_left(c->server->pool->approval_waits, c->call, key, &round);
}

static bool drop_input(StagedCall *c) {
    AUTO_BUFFER Buffer first = {0};

    call_write_without_input(&first, &c->request);
    return stage_change(c, &first);
}

StageVerdict stage_approval(StagedCall *c) {
    ApprovalRequest request = {.confirmation = CONFIRMATION_IMPOSSIBLE};
    const CallNotes *notes = call_notes_find(c->call);
    char id[APPROVAL_ID_SIZE + 1];
    bool is_accepted;

    if (c->request.method != METHOD_TOOL_CALL)
        return STAGE_PASS;
    if (confirmation_read_retry(&c->request, id, &is_accepted)) {
        request.id = id;
        request.confirmation = is_accepted ? CONFIRMATION_ACCEPTED : CONFIRMATION_DECLINED;
        if (!drop_input(c))
            return stage_refuse(c, JSONRPC_INTERNAL_ERROR, CALL_NO_MEMORY, CALL_NO_MEMORY);
    }
    if (c->ruling.effect != RULE_ASKS)
        return STAGE_PASS;

    const char *obstacle = is_withheld(c) ? "its tool is withheld (pin)" : find_obstacle(c);
    if (obstacle)
        return refuse(c, obstacle);
    request.key = key_of(c);
    if (has_input(c) && continues_approved_call(c, &request.key))
        return STAGE_PASS;
    /* An approver sees no answers that are given in advance, so the server must ask for them. */
    if (has_input(c) && !drop_input(c))
        return stage_refuse(c, JSONRPC_INTERNAL_ERROR, CALL_NO_MEMORY, CALL_NO_MEMORY);
    if (notes && digest_equal(&notes->approved_key, &request.key))
        return STAGE_PASS;

    AUTO_JTREE json_object *details = request.details = describe(c);
    if (!details)
        return stage_refuse(c, JSONRPC_INTERNAL_ERROR, CALL_NO_MEMORY, CALL_NO_MEMORY);
    if (!request.id && can_confirm(c))
        request.confirmation = CONFIRMATION_UNASKED;
    return approval_waits_add(c->server->pool->approval_waits, c->call, &request) ? STAGE_HOLD
                                                                                  : STAGE_DONE;
}

StageVerdict stage_approved(StagedCall *c) {
    const CallNotes *notes = call_notes_find(c->call);

    if (notes && notes->approver)
        pending_set_held(call_owner(c->call), false);
    return STAGE_PASS;
}

bool reply_approval(Call *call, const Message *reply, Buffer *out) {
    if (call_notes_find(call) && client_info(call_client(call))->is_stateless &&
        message_asks_for_input(reply)) {
        Digest round = round_of(message_get(reply, FIELD_RESULT_STATE),
                                message_get(reply, FIELD_RESULT_INPUT_REQUESTS));

        approval_waits_leave_for_retry(
            pool_session_server(pool_call_session(call))->pool->approval_waits, call, &round);
    }
    return false;
}
