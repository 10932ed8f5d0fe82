#include <stdio.h>

#include "lib/json/json-text.h"
#include "lib/mcp/revision.h"
#include "world.h"

#define CLIENTS 4
#define VISITS_MAX 512
#define PENDING_MAX 64

/* A user has two of them. */
typedef struct Client {
    char session[33], state[64];
    bool is_sse;
    int parked;        /* the tracked call that `state` is for */
    char question[64]; /* the id of the latest that it was asked */
} Client;

/* An exchange. Its number is its place among them. */
typedef struct Visit {
    int client, tracked;
    LinkOperation operation;
    bool is_open, is_listen;
    uint32_t pending[PENDING_MAX];
    unsigned n_pending;
    EventCursor cursor;
    size_t consumed;
    Buffer message;
} Visit;

TrackedCall tracked_calls[CALLS_MAX];

static Client clients[CLIENTS];
static Visit visits[VISITS_MAX];
static unsigned n_tracked, n_visits;
static bool reads_at_once;
static Wire *wire;
static LinkDecoder decoder;

static int user_of(int client) {
    return client % 2;
}

static void tell(const Visit *v, LinkType type, uint32_t value) {
    wire_send_frame(wire, (LinkHeader){.type = type, .exchange = v - visits, .value = value},
                    SLICE_NONE);
}

static void forget_link(void) {
    for (Visit *v = visits; v < visits + n_visits; v++) {
        v->is_open = false;
        buffer_clear(&v->message);
    }
    link_decoder_clear(&decoder);
}

void clients_reset(void) {
    forget_link();
    memset(clients, 0, sizeof clients);
    n_tracked = n_visits = 0;
    reads_at_once = false;
    wire = NULL;
}

void clients_send_hello(void) {
    AUTO_BUFFER Buffer hello = {0};

    buffer_printf(&hello, "{\"maxMessageSize\":200000,\"audit\":true,\"node\":\"a\",\"hubs\":[%s]}",
                  pick_hubs());
    wire_send_frame(wire, (LinkHeader){.type = LINK_HELLO, .value = CONTRACT_VERSION},
                    buffer_slice(&hello));
}

void clients_replace_front(void) {
    Wire *old = wire;
    int fd = wire_new(&wire);

    if (fd < 0)
        return;
    if (old)
        old->hung_up = true;
    forget_link();
    world_connect_front(fd);
    clients_send_hello();
}

static Visit *visit(int client, LinkOperation operation, const Buffer *body,
                    const EventCursor *at) {
    Visit *v = &visits[n_visits++];
    LinkOpen open = {.server = SLICE("one"),
                     .session = slice_of(clients[client].session),
                     .user = user_of(client) ? SLICE("ann") : SLICE("bob"),
                     .cursor = {(const char *)at, at ? sizeof *at : 0}};
    LinkHeader header = {.exchange = v - visits, .value = operation};
    Queue q = {0};

    *v = (Visit){.client = client, .tracked = -1, .operation = operation, .is_open = true};
    header.flags = body && pick(8) == 7 ? 1 << (3 + pick(3)) : LINK_CAN_STREAM;
    link_write_open(&q, header, &open);
    if (body) {
        Rope rope = rope_of(buffer_slice(body), NULL);

        link_send_message(&(LinkSender){0}, &q, header, &rope);
    }
    wire_send(wire, &q);
    return v;
}

/* Its id and its progress token are its number, but a retry has the arguments of an earlier one. */
static int write_request(Buffer *out, int client, bool stateless, unsigned kind) {
    static const char *const others[][2] = {
        {"tools/list", ""},
        {"ping", ""},
        {"resources/subscribe", "\"uri\":\"u:0\","},
        {"resources/unsubscribe", "\"uri\":\"u:0\","},
        {"logging/setLevel", "\"level\":\"debug\","},
        {"subscriptions/listen", "\"notifications\":{\"toolsListChanged\":true,"
                                 "\"resourceSubscriptions\":[\"u:1\"]},"},
        {"server/discover", ""},
        {"initialize", "\"protocolVersion\":\"2025-11-25\",\"capabilities\":{\"roots\":{}},"},
    };
    Client *c = &clients[client];
    bool is_call = kind >= ELEMENTSOF(others), is_retry = is_call && stateless && *c->state;
    int number = (int)n_tracked++;

    tracked_calls[number] =
        (TrackedCall){.client = client, .user = user_of(client), .runs_allowed = 1};
    buffer_printf(out, "{\"jsonrpc\":\"2.0\",\"id\":\"e%d\",\"method\":\"%s\",\"params\":{%s",
                  number, is_call ? "tools/call" : others[kind][0], is_call ? "" : others[kind][1]);
    if (is_retry)
        buffer_printf(out, "\"requestState\":%s,\"inputResponses\":{\"%u\":{}},", c->state,
                      1 + pick(2));
    if (is_call)
        buffer_printf(out, "\"name\":\"%st%u\",%s\"arguments\":{\"tracked\":%d," PAYLOAD "},",
                      pick_lead(), kind == 14, kind == 15 ? "\"task\":{}," : "",
                      is_retry ? c->parked : number);
    buffer_printf(out, "\"_meta\":{\"progressToken\":\"e%d\"", number);
    if (stateless)
        buffer_printf(out,
                      ",\"" META_VERSION "\":\"" REVISION_STATELESS "\",\"" META_LOG_LEVEL
                      "\":\"info\",\"" META_CAPABILITIES "\":{\"elicitation\":{}%s}",
                      client < 3 ? "" : ",\"sampling\":{}");
    buffer_append(out, SLICE("}}}"));

    int tracked = is_retry ? c->parked : number;
    if (is_retry)
        *c->state = '\0';
    return tracked;
}

enum { KIND_PING = 1, KIND_LISTEN = 5, KIND_INITIALIZE = 7, KINDS = 16 };

static void post(int client, const Buffer *body, unsigned n_requests) {
    Visit *v = visit(client, clients[client].is_sse ? LINK_SSE_POST : LINK_MCP_POST, body, NULL);

    for (; !clients[client].is_sse && v->n_pending < n_requests; v->n_pending++)
        v->pending[v->n_pending] = v->n_pending + 1;
}

static void post_stateless(int client) {
    AUTO_BUFFER Buffer body = {0};
    unsigned kind = pick(KINDS);

    /* The front refuses those. */
    kind = kind == KIND_INITIALIZE || (kind >= KIND_PING && kind < KIND_LISTEN) ? KINDS : kind;
    int tracked = write_request(&body, client, true, kind);
    Visit *v = visit(client, LINK_STATELESS_POST, &body, NULL);
    v->tracked = tracked;
    v->is_listen = kind == KIND_LISTEN;
    v->pending[v->n_pending++] = 1;
}

static void post_in_session(int client, unsigned what) {
    AUTO_BUFFER Buffer body = {0};
    Client *c = &clients[client];

    /* Mostly what a real client would do next. */
    if (what > 4 && (!*c->session || *c->question))
        what = *c->session ? 3 : 4;

    unsigned n_requests = what == 0 ? 2 : what > 3;
    if (what == 0) {
        for (const char *before = "[,"; *before; before++) {
            buffer_append_char(&body, *before);
            write_request(&body, client, false, pick(2) ? KIND_PING : KINDS);
        }
        buffer_append_char(&body, ']');
    } else if (what == 1)
        buffer_printf(&body, "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}");
    else if (what == 2)
        buffer_printf(&body,
                      "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/cancelled\","
                      "\"params\":{\"requestId\":\"e%u\"}}",
                      n_tracked - pick(4));
    else if (what == 3)
        buffer_printf(&body, "{\"jsonrpc\":\"2.0\",\"id\":%s,\"%s\":{}}",
                      *c->question ? c->question : "0", pick(4) ? "result" : "error");
    else
        write_request(&body, client, false, what == 4 ? KIND_INITIALIZE : pick(KINDS));
    if (what == 3)
        *c->question = '\0';
    post(client, &body, n_requests);
}

static void grant_credit(Visit *v) {
    if (v->is_open && v->consumed > 0)
        tell(v, LINK_CREDIT, v->consumed);
    v->consumed = 0;
}

static void act_on(Visit *v) {
    unsigned what = pick(5);

    if (what == 0)
        grant_credit(v);
    if (what == 1 && v->is_open && v->operation == LINK_MCP_POST)
        tell(v, LINK_OPENED, 0);
    if (what >= 2 && v->is_open) {
        tell(v, LINK_CLOSE, 0);
        v->is_open = false;
    }
    if (what >= 3 && v->cursor.stream != 0) {
        int client = what == 3 ? v->client : v->client ^ 1;

        if (what == 4)
            memcpy(clients[client].session, clients[v->client].session, sizeof clients->session);
        visit(client, clients[v->client].is_sse ? LINK_SSE_GET : LINK_MCP_GET, NULL, &v->cursor);
        v->cursor.stream = 0;
    }
}

/* Both users get a session with its GET open, which would otherwise take most of an input. */
void clients_settle_in(void (*come_to_rest)(void)) {
    for (int client = 0; client < 2; client++) {
        post_in_session(client, 4);
        come_to_rest();
        visit(client, LINK_MCP_GET, NULL, NULL);
    }
}

void clients_act(void) {
    /* The first two are busier, so that their sessions get further. */
    int client = (int)(pick(CLIENTS + 2) % CLIENTS);
    unsigned what = pick(16);

    if (n_visits == VISITS_MAX || n_tracked + 2 > CALLS_MAX)
        return;
    if (what < 7)
        post_in_session(client, what);
    else if (what < 9)
        post_stateless(client);
    else if (what == 9)
        visit(client, LINK_MCP_GET, NULL, NULL);
    else if (what == 10)
        visit(client, LINK_MCP_DELETE, NULL, NULL);
    else if (what == 11 && (clients[client].is_sse = !clients[client].is_sse))
        visit(client, LINK_SSE_GET, NULL, NULL);
    else if (n_visits > 0)
        act_on(&visits[n_visits - 1 - pick(MIN(n_visits, 8))]);
}

static void forget_pending(Visit *v, uint32_t serial) {
    for (unsigned i = 0; i < v->n_pending; i++)
        if (v->pending[i] == serial)
            v->pending[i] = v->pending[--v->n_pending];
}

/* Returns the request that the message names, or -1. */
static int check_addressee(const Visit *v, Slice message, bool is_reply) {
    Slice name = is_reply ? jtext_find(message, "id")
                          : jtext_find(jtext_find(message, "params"), "progressToken");
    int meant = find_mark(message, "\"for\":"), user = find_mark(message, "\"user\":");
    int named = find_mark(name, "\"e");

    assert(is_reply == !jtext_find(message, "method").data && (!is_reply || named >= 0));
    /* No message reaches the wrong caller. */
    assert(user < 0 || user == user_of(v->client));
    assert(named < 0 || tracked_calls[named].client == v->client);
    assert(meant < 0 || meant == (v->tracked >= 0 ? v->tracked : named));
    return named;
}

static void check_message(Visit *v, Slice message, bool is_reply) {
    assert(jtext_is_valid(message));

    Client *c = &clients[v->client];
    Slice params = jtext_find(message, "params"), id = jtext_find(message, "id");
    Slice state = jtext_find(jtext_find(message, "result"), "requestState");
    int named = check_addressee(v, message, is_reply);

    /* Nothing arrives twice, or changed. */
    assert(!is_reply || tracked_calls[named].answers++ == 0);
    if (jtext_find(jtext_find(message, "result"), "odd").data)
        assert(memmem(message.data, message.size, PAYLOAD, strlen(PAYLOAD)));
    if (!is_reply && named >= 0) {
        unsigned progress = find_mark(params, "\"progress\":");

        assert(progress > tracked_calls[named].progress_seen);
        tracked_calls[named].progress_seen = progress;
    }

    if (state.data) {
        snprintf(c->state, sizeof c->state, "%.*s", SLICE_ARGS(state));
        c->parked = v->tracked;
    } else if (!is_reply && id.data)
        snprintf(c->question, sizeof c->question, "%.*s", SLICE_ARGS(id));
}

static void on_data(Visit *v, const LinkFrame *frame) {
    assert(!!(frame->header.flags & LINK_FIRST) == (v->message.size == 0));
    buffer_append(&v->message, frame->payload);
    v->consumed += link_frame_cost(&frame->header);
    if (reads_at_once)
        grant_credit(v);
    if (!(frame->header.flags & LINK_LAST))
        return;

    /* Reading it again would take most of the fuzzer's time. */
    const char *filler = strstr(v->message.data, FILLER_FOLLOWS);
    if (filler) {
        v->message.size = filler - v->message.data;
        buffer_append(&v->message, SLICE("\"}}"));
    }
    check_message(v, buffer_slice(&v->message), frame->header.serial != 0);
    buffer_clear(&v->message);
    forget_pending(v, frame->header.serial);
    v->cursor.position++;
}

static void on_frame(Visit *v, const LinkFrame *frame) {
    const LinkHeader *h = &frame->header;

    if (h->type == LINK_DATA) {
        on_data(v, frame);
    } else if (h->type == LINK_SESSION && frame->payload.size > 0) {
        assert(frame->payload.size == 32 && frame->payload.data[0] == 'a');
        slice_copy_to(clients[v->client].session, frame->payload);
    } else if (h->type == LINK_STREAM) {
        assert(link_parse_cursor(frame->payload, &v->cursor));
        /* To resume from an earlier place would be to ask for messages twice. */
        for (Visit *other = visits; other < v; other++)
            other->cursor.stream *= other->cursor.stream != v->cursor.stream;
    } else if (h->type == LINK_PENDING && v->n_pending < PENDING_MAX) {
        v->pending[v->n_pending++] = h->serial;
    } else if (h->type == LINK_CANCELLED) {
        forget_pending(v, h->serial);
    } else if (h->type == LINK_END) {
        /* The front would pay these, but could not name the cause. */
        assert(h->value != LINK_DONE || v->n_pending == 0 || world_has_failed_allocation());
        v->is_open = false;
        if (h->value == LINK_NOT_FOUND)
            clients[v->client] = (Client){0};
    }
}

bool clients_read(void) {
    AUTO_BUFFER Buffer bytes = wire->from_daemon;
    LinkFrame frame;

    wire->from_daemon = (Buffer){0};
    for (Slice rest = buffer_slice(&bytes); link_decode(&decoder, &rest, &frame) > 0;)
        if (frame.header.type != LINK_HELLO && visits[frame.header.exchange].is_open)
            on_frame(&visits[frame.header.exchange], &frame);
    if (!wire->channel) {
        assert(world_has_failed_allocation());
        clients_replace_front();
    }
    return bytes.size > 0;
}

void clients_read_without_pause(void) {
    reads_at_once = true;
    for (Visit *v = visits; v < visits + n_visits; v++)
        grant_credit(v);
}

void clients_assert_none_waits(void) {
    for (Visit *v = visits; v < visits + n_visits; v++)
        if (v->is_open && !v->is_listen)
            assert(v->n_pending == 0 &&
                   (v->operation == LINK_MCP_GET || v->operation == LINK_SSE_GET));
}
