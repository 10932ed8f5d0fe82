#include "lib/session/session-page.h"

#include "lib/base/clock.h"

/* Per page: how many sessions are examined, and how many may match. */
#define LOOKS_MAX 5000
#define MATCHES_MAX 200

SessionPage session_page_begin(json_object *request, json_object *reply) {
    return (SessionPage){
        reply, jtree_get_bytes(request, "session"), jtree_get_bytes(request, "user"),
        .after = (uint64_t)jtree_get_int(request, "after"),
        .removed =
            slice_of(json_object_get_string(jtree_member(request, "removed", json_type_int)))};
}

static bool is_wanted(const SessionPage *page, const Session *session) {
    SessionIdText storage;

    /* A removal may be replayed after the name was reassigned: spare the new user's sessions. */
    if (page->user.size > 0)
        return slice_equal(session_caller(session).user, page->user) &&
               !(page->removed.data &&
                 claims_have(session_caller(session).claims, CLAIM_SINCE, page->removed.data));
    return !session_is_stateless(session) &&
           slice_starts_with(session_prefix(session, &storage),
                             slice_head(page->id, SESSION_ID_PREFIX));
}

PageVerdict session_page_look_at(SessionPage *page, const Session *session, uint64_t serial) {
    if (page->n_looks++ == LOOKS_MAX || page->n_matches == MATCHES_MAX) {
        jtree_put_int(page->reply, "next", (int64_t)page->after);
        return PAGE_IS_FULL;
    }
    page->after = serial;
    if (!is_wanted(page, session))
        return PAGE_SKIPS_IT;
    page->n_matches++;
    return PAGE_WANTS_IT;
}

json_object *session_page_describe(const SessionPage *page, const Session *session,
                                   const char *server, pid_t pid) {
    json_object *out =
        jtree_add_object(jtree_member(page->reply, "sessions", json_type_array), NULL);
    const SessionInfo *info = session_info(session);
    size_t n_calls = session_count_pending(session);
    usec_t now = clock_now();
    SessionIdText id;

    jtree_put_text(out, "session", session_prefix(session, &id));
    jtree_put_text(out, "server", slice_of(server));
    jtree_put_text(out, "user", session_caller(session).user);
    jtree_put_text(out, "address", slice_of(info->address));
    jtree_put_text(out, "client", slice_of(info->client));
    jtree_put_text(out, "transport", slice_of(info->transport == TRANSPORT_SSE ? "sse" : "http"));
    jtree_put_text(out, "revision", slice_of(info->version));
    jtree_put_int(out, "pid", pid);
    jtree_put_bool(out, "stream", session_is_listening(session));
    jtree_put_int(out, "callsInFlight", (int64_t)n_calls);
    jtree_put_seconds(out, "ageSeconds", now - info->began);
    jtree_put_seconds(out, "idleSeconds", n_calls > 0 ? 0 : now - info->last_used);
    return out;
}

const char *session_page_check_kill(const SessionPage *page) {
    return page->user.size == 0 && page->id.size < SESSION_ID_PREFIX
               ? "the request names no session and no user"
               : NULL;
}

const CloseReason *session_page_count_kill(const SessionPage *page, const Session *session) {
    static const CloseReason reason = {.message = KILLED, .is_kill = true};
    json_object *reply = page->reply;

    jtree_put_int(reply, "sessions",
                  jtree_get_int(reply, "sessions") + !session_is_stateless(session));
    jtree_put_int(reply, "calls",
                  jtree_get_int(reply, "calls") + (int64_t)session_count_pending(session));
    return &reason;
}
