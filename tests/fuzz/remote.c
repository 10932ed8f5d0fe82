/*
 * A session with a remote server whose responses the input makes up. A call that may have run is
 * never sent again, no request ends twice, and none is left waiting once the server is gone.
 */
#include "connect/remote/remote.h"
#include "../unit/fake-clock.h"
#include "fuzz.h"
#include "lib/base/text.h"
#include "lib/http-client/transfer.h"
#include "world.h"

#define URL "http://127.0.0.1/mcp"
#define REQUESTS_MAX 64
#define EXCHANGES_MAX 256
#define PICK(choices) (choices)[pick(ELEMENTSOF(choices))]

typedef struct Exchange {
    Transfer *transfer; /* NULL while the slot is free */
    int request;        /* whose POST it is, or -1 */
    long status;
    const char *type, *session, *location;
} Exchange;

typedef struct Fate {
    bool is_call, may_have_run, is_cancelled, is_answered, has_failed;
} Fate;

static Exchange exchanges[EXCHANGES_MAX];
static Fate fates[REQUESTS_MAX];
static int n_requests;
static bool is_modern;

/* In the place of libcurl. */

static Exchange *exchange_of(const CurlEasy *easy) {
    return easy->curl;
}

int transfer_start(Transfer *t, const TransferOps *ops, const HttpClientRequest *request,
                   bool may_repeat) {
    int id = find_mark(request->body, "\"mark\":");
    Exchange *e = exchanges;

    assert(target_is_same_origin(request->url, URL));
    for (char *const *header = request->headers; *header; header++)
        assert(text_is_printable(slice_of(*header)));
    assert(id < 0 || !fates[id].is_call || (!fates[id].may_have_run && !may_repeat));

    transfer_stop(t);
    while (e->transfer)
        if (++e == exchanges + EXCHANGES_MAX)
            return -1;
    *e = (Exchange){t, .request = id};
    *t = (Transfer){.easy.curl = e, .ops = ops, .serial = t->serial};
    return 0;
}

void transfer_stop(Transfer *t) {
    if (t->easy.curl)
        exchange_of(&t->easy)->transfer = NULL;
    t->easy.curl = NULL;
    t->serial++;
}

WRAP(long, easy_status, (const CurlEasy *easy)) {
    return exchange_of(easy)->status;
}

WRAP(const char *, easy_location, (const CurlEasy *easy)) {
    return exchange_of(easy)->location;
}

WRAP(const char *, easy_header, (const CurlEasy *easy, const char *name)) {
    return strcmp(name, "Content-Type") == 0 ? exchange_of(easy)->type : exchange_of(easy)->session;
}

/* The server. */

static void send_head(Exchange *e) {
    static const long statuses[] = {200, 200, 200, 202, 307, 400, 401, 404, 405, 409, 429, 500};
    static const char *const types[] = {"text/event-stream", "application/json", "text/html", NULL};
    static const char *const sessions[] = {"s", NULL, "", "\r"};
    static const char *const locations[] = {URL "/", "http://127.0.0.2/"};

    e->status = PICK(statuses);
    e->type = PICK(types);
    e->session = PICK(sessions);
    e->location = e->status == 307 ? PICK(locations) : NULL;
    if (e->request >= 0 && (e->status / 100 == 2 || e->status == 500))
        fates[e->request].may_have_run = true;
    e->transfer->has_head = true;
    e->transfer->ops->head(e->transfer);
}

static void send_data(Exchange *e) {
    static const char *const pieces[] = {"data: ",
                                         "\n\n",
                                         "id: 1\n",
                                         "retry: 5\n",
                                         "event: endpoint\ndata: /message\n\n",
                                         "event: endpoint\ndata: //127.0.0.2/\n\n",
                                         "{\"jsonrpc\":\"2.0\",\"method\":\"ping\"}"};
    static const char *const outcomes[] = {
        "\"result\":{\"protocolVersion\":\"2025-11-25\"}",
        ("\"result\":{\"tools\":[{\"name\":\"t\",\"inputSchema\":{\"properties\":{\"a\":{\"type\":"
         "\"string\",\"x-mcp-header\":\"A\"}}}}]}"),
        "\"error\":{\"code\":-32000,\"message\":\"no session\"}",
        "\"error\":{\"code\":-32020,\"message\":\"\"}",
        "\"error\":{\"code\":-32022,\"message\":\"\",\"data\":{\"supported\":[\"2026-07-28\"]}}"};
    AUTO_BUFFER Buffer bytes = {0};
    unsigned kind = pick(4);

    if (kind == 0) {
        buffer_printf(&bytes, "%s", PICK(pieces));
    } else if (kind == 1) {
        for (unsigned n = 1 + pick(200); n > 0; n--)
            buffer_append_char(&bytes, (char)pick(256));
    } else {
        int id = e->request >= 0 && pick(4) ? e->request : (int)pick(REQUESTS_MAX);

        buffer_printf(&bytes, "%s{\"jsonrpc\":\"2.0\",\"id\":%d,%s}\n\n", kind == 2 ? "data: " : "",
                      id, PICK(outcomes));
    }
    e->transfer->ops->data(e->transfer, buffer_slice(&bytes));
}

static void send_end(Exchange *e, bool is_whole) {
    if (e->request >= 0 && !e->status)
        fates[e->request].may_have_run = true;
    e->transfer->is_done = true;
    e->transfer->ops->end(e->transfer, is_whole ? NULL : "broken");
}

static void server_act(void) {
    Exchange *e = &exchanges[pick(4)];

    if (e->transfer && pick(4) == 3)
        send_end(e, pick(2));
    else if (e->transfer)
        (e->status ? send_data : send_head)(e);
}

/* The client. */

static void on_line(void *owner, LineKind kind, LineReader *line) {
    for (size_t i = 0; kind == LINE_JSON && i < envelope_count(&line->envelope); i++) {
        Message m = envelope_message(&line->envelope, i);
        uint64_t id;

        if (m.kind == MESSAGE_RESPONSE && decimal_parse(message_get(&m, FIELD_ID), &id) &&
            id <= (uint64_t)n_requests)
            fates[id].is_answered = true;
    }
}

static void on_failed(void *owner, uint64_t id, const RemoteFailure *failure) {
    assert(!fates[id].has_failed && text_is_printable(slice_of(failure->cause)));
    assert(strstr(failure->cause, "127.0.0.1"));
    assert(!failure->may_resend || !fates[id].is_call || !fates[id].may_have_run);
    fates[id].has_failed = true;
}

static void on_session_lost(void *is_lost) {
    assert(!*(bool *)is_lost);
    *(bool *)is_lost = true;
}

static void client_act(Remote *remote) {
    static const char *const methods[] = {"tools/call", "tools/list", "initialize",
                                          "server/discover"};
    AUTO_BUFFER Buffer line = {0};
    unsigned kind = pick(ELEMENTSOF(methods) + 2);

    buffer_printf(&line, "{\"jsonrpc\":\"2.0\",\"method\":");
    if (kind < ELEMENTSOF(methods) && n_requests + 1 < REQUESTS_MAX) {
        fates[++n_requests].is_call = kind == 0;
        buffer_printf(&line,
                      "\"%s\",\"id\":%d,\"params\":{\"name\":\"t\",\"arguments\":{\"a\":\"\\n\"},"
                      "\"mark\":%d}}",
                      methods[kind], n_requests, n_requests);
    } else if (kind == ELEMENTSOF(methods)) {
        buffer_printf(&line, "\"notifications/initialized\"}");
    } else {
        unsigned id = pick((unsigned)n_requests + 1);

        fates[id].is_cancelled = true;
        buffer_printf(&line, "\"notifications/cancelled\",\"params\":{\"requestId\":%u}}", id);
    }

    Rope rope = rope_of(buffer_slice(&line), NULL);
    remote_write(remote, &rope, is_modern);
}

/* Says whether there was anything left to break. */
static bool break_connections(void) {
    bool has_any = false;

    for (Exchange *e = exchanges; e < exchanges + EXCHANGES_MAX; e++)
        if (e->transfer) {
            has_any = true;
            send_end(e, false);
            world_run_tasks();
        }
    return has_any;
}

/* This one is played by fuzz() itself. */
void play(void *daemon) {
    abort();
}

static void fuzz(Slice input) {
    static const RemoteOps ops = {on_line, on_failed, on_session_lost};
    CLEANUP(remote_server_clear) RemoteServer server;
    bool is_lost = false;

    world_reset(input);
    fake_clock_start();
    memset(fates, 0, sizeof fates);
    n_requests = 0;
    is_modern = pick(2);
    remote_server_init(&server, URL, NULL, 300);

    Remote *remote = remote_new(&server, &ops, &is_lost);
    for (; has_input() && !is_lost; world_run_tasks()) {
        unsigned kind = pick(8);

        if (kind < 2)
            client_act(remote);
        else if (kind == 2)
            world_pass_time(pick(200) * 100 * MSEC, world_run_tasks);
        else
            server_act();
    }

    /* An answer that is to come on a GET which keeps failing is left to the call's timeout. */
    for (int n = 0; n < 4 * REQUESTS_MAX && (break_connections() || n < 2); n++)
        world_pass_time(3600 * SECOND, world_run_tasks);
    bool is_listening = break_connections();
    for (Fate *f = fates + 1; f <= fates + n_requests; f++)
        assert(f->is_answered || f->has_failed || f->is_cancelled || is_listening);

    remote_close(&remote);
    world_run_tasks();
    break_connections();
    assert(remote_count_closing() == 0);
    loop_close();
}
