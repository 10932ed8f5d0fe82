#include "pool/service/approval-wait.h"

#include <errno.h>
#include <stdio.h>

#include "lib/contract/portal.h"
#include "lib/control/async-request.h"
#include "lib/control/control.h"
#include "lib/mcp/jsonrpc.h"
#include "pool/service/call-notes.h"
#include "pool/service/confirmation.h"

#define POLL_INTERVAL (250 * MSEC)
#define PROGRESS_INTERVAL (10 * SECOND)
/* For one answer of the store's, and for the first about a call. It may have to start first. */
#define STORE_TIMEOUT (10 * SECOND)
#define NEW_CALLS_AT_ONCE 8
#define HELD_CALLS_MAX 4096
#define LEFT_APPROVALS_MAX 1024
#define ROUNDS_MAX 10
#define RETRY_TIME (10 * MINUTE_SECONDS * SECOND)

typedef struct HeldCall {
    CallExtension extension;
    List node;
    ApprovalWaits *waits;
    Call *call;
    uint64_t serial;
    Digest key;
    json_object *details;
    char *id; /* in its CallNotes; empty until the store has named it */
    Confirmation confirmation;
    bool is_answer_sent; /* the request that is under way has the client's answer */
    usec_t began, deadline, next_progress;
    unsigned n_progress;
} HeldCall;

typedef struct LeftApproval {
    List node;
    Digest key, round;
    unsigned n_rounds;
    usec_t expiry;
    char id[APPROVAL_ID_SIZE + 1];
    char approver[];
} LeftApproval;

struct ApprovalWaits {
    Pool *pool;
    void (*release)(Call *call);
    List calls, left;
    size_t n_calls, n_left;
    uint64_t last_serial;
    AsyncRequest request;
    Alarm next;     /* for the next request, or the timeout of the one under way */
    bool is_urgent; /* there is news for the store */
};

static bool has_link(const HeldCall *h) {
    return h->waits->pool->shared.has_portal;
}

static void write_where(Buffer *out, const HeldCall *h) {
    if (has_link(h))
        buffer_printf(out, "on this page: %s" PORTAL_PATH PORTAL_APPROVAL_PAGE "?id=%s",
                      h->waits->pool->shared.public_url, h->id);
    else
        buffer_printf(out, "by an administrator, with: mcp-relay approvals approve %s", h->id);
}

static void tell_client(HeldCall *h, const Buffer *text) {
    Rope notification = rope_of(buffer_slice(text), NULL);

    if (!text->failed)
        pending_notify(call_owner(h->call), &notification);
}

static void withdraw_question(HeldCall *h) {
    AUTO_BUFFER Buffer text = {0};

    if (h->confirmation != CONFIRMATION_ASKED)
        return;
    h->confirmation = CONFIRMATION_UNASKED;
    confirmation_write_cancellation(&text, h->id, h->serial);
    tell_client(h, &text);
}

static void held_call_free(HeldCall *h) {
    withdraw_question(h);
    h->waits->n_calls--;
    list_remove(&h->node);
    jtree_unref(&h->details);
    free(h);
}

static void on_call_finished(CallExtension *extension, Outcome outcome) {
    held_call_free(CONTAINER_OF(extension, HeldCall, extension));
}

/* `why` continues "This call has not run: ". */
static void refuse(Call *call, const char *why) {
    AUTO_BUFFER Buffer text = {0};

    buffer_printf(&text, "This call has not run: %s.", why);
    pool_call_refuse(call, &text, why);
}

static void end_with_link(HeldCall *h, const char *why) {
    AUTO_BUFFER Buffer text = {0};

    buffer_printf(&text, "This call has not run: %s. ", why);
    JTREE_FOREACH(need, jtree_member(h->details, "needs", json_type_array))
        if (*jtree_get_string(need, "reason"))
            buffer_printf(&text, "(%s) ", jtree_get_string(need, "reason"));
    buffer_printf(&text, "Tell the user so. If it gets approved, repeat it within an hour, with "
                         "exactly the same arguments. It can be approved ");
    write_where(&text, h);
    withdraw_question(h);
    pool_call_refuse(h->call, &text, why);
}

static void end_unanswered(HeldCall *h) {
    char why[128];

    snprintf(why, sizeof why, "it needs approval, and has had none within %g s (approvalWait)",
             usec_to_seconds(h->deadline - h->began));
    end_with_link(h, why);
}

/* Clients that time out wait longer for it. The values stay below a server's own first step. */
static void send_progress(HeldCall *h) {
    Slice token = call_info(h->call)->progress_token;
    AUTO_BUFFER Buffer message = {0}, text = {0};
    char number[32];

    if (!token.data || clock_now() < h->next_progress)
        return;
    h->next_progress = clock_now() + PROGRESS_INTERVAL;
    snprintf(number, sizeof number, "%ue-9", ++h->n_progress);
    buffer_printf(&message, "Waiting for approval ");
    write_where(&message, h);
    jwrite_to(&text, J_NOTIFICATION("notifications/progress", J_RAW("progressToken", token),
                                    J_RAW("progress", slice_of(number)),
                                    J_STRING("message", buffer_string(&message))));
    tell_client(h, &text);
}

/* Returns false if that has ended the call. */
static bool ask_client(HeldCall *h) {
    PoolSession *s = pool_call_session(h->call);
    AUTO_BUFFER Buffer text = {0};

    if (client_info(call_client(h->call))->is_stateless) {
        confirmation_write_input_required(&text, call_info(h->call)->id, h->id, h->details);
        call_conclude_with(h->call, &text, 0, OUTCOME_OK, NULL);
        return false;
    }
    confirmation_write_request(&text, h->id, h->serial, h->details);

    Rope request = rope_of(buffer_slice(&text), NULL);
    if (!text.failed && session_send_request(pool_session_http(s), call_owner(h->call), &request)) {
        h->confirmation = CONFIRMATION_ASKED;
        return true;
    }
    h->confirmation = CONFIRMATION_IMPOSSIBLE;
    if (has_link(h))
        return true;
    refuse(h->call, "it needs a confirmation, but the client has no stream to be asked on, and "
                    "there is no portal");
    return false;
}

static void go_on_waiting(HeldCall *h, bool lacks_confirmation) {
    if (h->confirmation == CONFIRMATION_ACCEPTED && h->is_answer_sent)
        h->confirmation = CONFIRMATION_IMPOSSIBLE;
    if (!lacks_confirmation)
        withdraw_question(h);
    if (lacks_confirmation && h->confirmation == CONFIRMATION_UNASKED && !ask_client(h))
        return;
    /* Some clients decline every question without showing it. */
    if (h->confirmation == CONFIRMATION_DECLINED && has_link(h))
        end_with_link(h, "it needs a confirmation, which was declined in the client");
    else if (clock_now() >= h->deadline &&
             (h->confirmation < CONFIRMATION_ACCEPTED || h->is_answer_sent))
        end_unanswered(h);
    else
        send_progress(h);
}

static bool note_approval(Call *call, const Digest *key, const char *id, const char *approver) {
    CallNotes *notes = call_notes(call);

    if (!notes)
        return false;
    free(notes->approver);
    notes->approved_key = (notes->approver = strdup(approver)) ? *key : (Digest){0};
    snprintf(notes->approval, sizeof notes->approval, "%s", id);
    return notes->approver;
}

static void release(HeldCall *h, json_object *answer) {
    ApprovalWaits *w = h->waits;
    Call *call = h->call;

    if (!note_approval(call, &h->key, jtree_get_string(answer, "id"),
                       jtree_get_string(answer, "by"))) {
        call_fail(call, OUTCOME_REFUSED, CALL_NO_MEMORY);
    } else {
        held_call_free(h);
        w->release(call);
    }
}

static void take_answer(HeldCall *h, json_object *answer) {
    Slice state = jtree_get_bytes(answer, "state");
    AUTO_BUFFER Buffer why = {0};

    if (slice_is(state, "gone")) {
        withdraw_question(h);
        h->confirmation = MIN(h->confirmation, CONFIRMATION_UNASKED);
        h->waits->is_urgent = true;
        *h->id = '\0';
        return;
    }
    snprintf(h->id, APPROVAL_ID_SIZE + 1, "%s", jtree_get_string(answer, "id"));
    if (slice_is(state, "waiting")) {
        go_on_waiting(h, jtree_get_bool(answer, "lacksConfirmation"));
    } else if (slice_is(state, "approved")) {
        release(h, answer);
    } else if (slice_is(state, "denied")) {
        buffer_printf(&why, "%s has denied it", jtree_get_string(answer, "by"));
        withdraw_question(h);
        refuse(h->call, buffer_string(&why));
    } else
        refuse(h->call, jtree_get_string(answer, "why"));
}

static HeldCall *find_call(const ApprovalWaits *w, uint64_t serial) {
    LIST_FOREACH(HeldCall, h, &w->calls, node)
        if (h->serial == serial)
            return h;
    return NULL;
}

/* Ending a call frees no other. */
static void end_calls_without_store(ApprovalWaits *w) {
    LIST_FOREACH(HeldCall, h, &w->calls, node)
        if (*h->id && clock_now() >= h->deadline)
            end_unanswered(h);
        else if (!*h->id && clock_now() >= h->began + STORE_TIMEOUT)
            refuse(h->call, "it needs approval, and nobody can be asked, since mcp-relay-telemetry "
                            "does not answer or cannot use its database");
}

static void on_reply(AsyncRequest *r, json_object *reply) {
    ApprovalWaits *w = CONTAINER_OF(r, ApprovalWaits, request);
    json_object *answers = jtree_member(reply, "calls", json_type_array);

    if (!answers)
        end_calls_without_store(w);
    JTREE_FOREACH(answer, answers) {
        HeldCall *h = find_call(w, (uint64_t)jtree_get_int(answer, "serial"));

        if (h)
            take_answer(h, answer);
    }
    if (w->n_calls > 0)
        alarm_set(&w->next, answers && w->is_urgent ? 0 : POLL_INTERVAL);
    else
        alarm_cancel(&w->next);
}

static void add_question(json_object *calls, HeldCall *h) {
    json_object *item = jtree_add_object(calls, NULL);

    jtree_put_int(item, "serial", (int64_t)h->serial);
    jtree_put_bytes(item, "key", digest_format(&h->key, &(DigestText){0}));
    if (*h->id)
        jtree_put_bytes(item, "id", slice_of(h->id));
    else
        jtree_put(item, "call", json_object_get(h->details));
    h->is_answer_sent = h->confirmation >= CONFIRMATION_ACCEPTED;
    if (h->confirmation == CONFIRMATION_ACCEPTED)
        jtree_put_bytes(item, "answer", SLICE("accept"));
    else if (h->confirmation == CONFIRMATION_DECLINED && !has_link(h))
        jtree_put_bytes(item, "answer", SLICE("decline"));
}

static void on_alarm(Alarm *alarm) {
    ApprovalWaits *w = CONTAINER_OF(alarm, ApprovalWaits, next);
    AUTO_JTREE json_object *request = control_request("await");
    json_object *calls = jtree_add_array(request, "calls");
    bool has_timed_out = async_request_is_open(&w->request);
    size_t n_new = 0;

    async_request_cancel(&w->request);
    LIST_FOREACH(HeldCall, h, &w->calls, node)
        if (*h->id || n_new++ < NEW_CALLS_AT_ONCE)
            add_question(calls, h);
    w->is_urgent = n_new > NEW_CALLS_AT_ONCE;
    if (has_timed_out || w->n_calls == 0 || !calls ||
        async_request_send(&w->request, recorder_connect(&w->pool->recorder), request) < 0)
        on_reply(&w->request, NULL);
    else
        alarm_set(&w->next, STORE_TIMEOUT);
}

static void hurry(ApprovalWaits *w) {
    w->is_urgent = true;
    if (!async_request_is_open(&w->request))
        alarm_set(&w->next, 0);
}

static bool has_room_for(const ApprovalWaits *w, const char *user) {
    size_t n = 0;

    LIST_FOREACH(HeldCall, h, &w->calls, node)
        n += strcmp(client_info(call_client(h->call))->user, user) == 0;
    return n < APPROVALS_PER_USER && w->n_calls < HELD_CALLS_MAX;
}

bool approval_waits_add(ApprovalWaits *w, Call *call, const ApprovalRequest *request) {
    const ServerConfig *config = &pool_session_server(pool_call_session(call))->config;
    CallNotes *notes = call_notes(call);
    HeldCall *h;

    if (!has_room_for(w, client_info(call_client(call))->user)) {
        refuse(call, "it needs approval, and too many calls wait for that already");
        return false;
    }
    if (!pending_set_held(call_owner(call), true)) {
        call_fail(call, OUTCOME_CLOSED, PENDING_CLIENT_LEFT);
        return false;
    }
    if (!notes || !(h = malloc(sizeof *h))) {
        call_fail(call, OUTCOME_REFUSED, CALL_NO_MEMORY);
        return false;
    }
    *h = (HeldCall){{on_call_finished},    .waits = w,
                    .call = call,          .serial = ++w->last_serial,
                    .key = request->key,   .details = json_object_get(request->details),
                    .id = notes->approval, .confirmation = request->confirmation,
                    .began = clock_now()};
    h->deadline = h->began + config->approval_wait;
    free(TAKE_PTR(notes->approver));
    snprintf(notes->approval, sizeof notes->approval, "%s", request->id ?: "");
    list_init(&h->node);
    list_append(&w->calls, &h->node);
    w->n_calls++;
    call_extend(call, &h->extension);
    hurry(w);
    return true;
}

bool approval_waits_take_response(ApprovalWaits *w, const PoolSession *s, const Message *m) {
    bool is_accepted = false;
    uint64_t serial = confirmation_read_response(m, &is_accepted);
    HeldCall *h = serial > 0 ? find_call(w, serial) : NULL;

    if (h && pool_call_session(h->call) == s && h->confirmation == CONFIRMATION_ASKED) {
        h->confirmation = is_accepted ? CONFIRMATION_ACCEPTED : CONFIRMATION_DECLINED;
        hurry(w);
    }
    return serial > 0;
}

static void left_approval_free(ApprovalWaits *w, LeftApproval *left) {
    w->n_left--;
    list_remove(&left->node);
    free(left);
}

void approval_waits_leave_for_retry(ApprovalWaits *w, const Call *call, const Digest *round) {
    const CallNotes *notes = call_notes_find(call);
    LeftApproval *left = notes && notes->approver && notes->n_rounds < ROUNDS_MAX
                             ? malloc(sizeof *left + strlen(notes->approver) + 1)
                             : NULL;

    if (!left)
        return;
    *left = (LeftApproval){.key = notes->approved_key,
                           .round = *round,
                           .n_rounds = notes->n_rounds + 1,
                           .expiry = clock_now() + RETRY_TIME};
    memcpy(left->id, notes->approval, sizeof left->id);
    memcpy(left->approver, notes->approver, strlen(notes->approver) + 1);
    list_init(&left->node);
    list_append(&w->left, &left->node);
    if (++w->n_left > LEFT_APPROVALS_MAX)
        left_approval_free(w, LIST_FIRST(&w->left, LeftApproval, node));
}

bool approval_waits_take_left(ApprovalWaits *w, Call *retry, const Digest *key,
                              const Digest *round) {
    LIST_FOREACH(LeftApproval, left, &w->left, node)
        if (digest_equal(&left->key, key) && digest_equal(&left->round, round) &&
            clock_now() < left->expiry) {
            bool is_noted = note_approval(retry, key, left->id, left->approver);

            if (is_noted)
                call_notes_find(retry)->n_rounds = left->n_rounds;
            left_approval_free(w, left);
            return is_noted;
        }
    return false;
}

size_t approval_waits_count(const ApprovalWaits *w, const Server *server) {
    size_t n = 0;

    LIST_FOREACH(HeldCall, h, &w->calls, node)
        n += pool_session_server(pool_call_session(h->call)) == server;
    return n;
}

int approval_waits_new(Pool *pool, void (*release_call)(Call *call), ApprovalWaits **waits) {
    CLEANUP(approval_waits_free) ApprovalWaits *w = malloc(sizeof *w);

    if (!w)
        return -ENOMEM;
    *w = (ApprovalWaits){pool, release_call};
    list_init(&w->calls);
    list_init(&w->left);
    async_request_init(&w->request, on_reply);

    int r = alarm_init(&w->next, on_alarm);
    if (r == 0)
        *waits = TAKE_PTR(w);
    return r;
}

void approval_waits_free(ApprovalWaits **waits) {
    ApprovalWaits *w = TAKE_PTR(*waits);

    if (!w)
        return;
    LIST_FOREACH(LeftApproval, left, &w->left, node)
        left_approval_free(w, left);
    async_request_cancel(&w->request);
    alarm_clear(&w->next);
    free(w);
}
