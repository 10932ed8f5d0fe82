#include "hub-members.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/base/strv.h"
#include "lib/contract/link.h"
#include "lib/json/json-text.h"
#include "lib/mcp/list.h"

#define POOLS 2
#define EXCHANGES_MAX 2048

typedef struct Pool {
    Wire *wire;
    LinkDecoder decoder;
    bool is_gone;
} Pool;

typedef struct Exchange {
    Pool *pool;
    uint32_t number;
    LinkOperation operation;
    char server, session[33];
    int user, tracked;
    bool is_open;
    Buffer body;
} Exchange;

static Pool pools[POOLS];
static Exchange exchanges[EXCHANGES_MAX];
static unsigned n_exchanges, lists_version;
static bool is_slow;

void members_reset(bool are_slow) {
    while (n_exchanges > 0)
        buffer_clear(&exchanges[--n_exchanges].body);
    for (Pool *p = pools; p < pools + POOLS; p++) {
        link_decoder_clear(&p->decoder);
        *p = (Pool){0};
    }
    is_slow = are_slow;
    lists_version = 0;
}

/* The first has "a" and "b", and the second "c". Any of them may have the prefix "". */
static void send_hello(void *pool) {
    Pool *p = pool;
    static char *const names[] = {"a", "b", "c"};
    AUTO_BUFFER Buffer hello = {0};
    CatalogEntry entries[ELEMENTSOF(names)];
    Catalog catalog = {entries, 0};

    for (size_t i = 0; i < ELEMENTSOF(names); i++) {
        unsigned oddity = pick(16);

        if (oddity != 1 && (i / 2 == (size_t)(p - pools)) != (oddity == 2))
            entries[catalog.n_entries++] =
                (CatalogEntry){names[i],
                               {"/mcp", "/sse", "/message"},
                               .stateless = oddity != 3,
                               .prefix = oddity == 4 ? "" : names[i],
                               .only_allowed = oddity == 5,
                               .allow = (char *[]){"ann", NULL},
                               .session_timeout = oddity == 6 ? 0 : 100 * SECOND};
    }
    catalog_write(&hello, &catalog);
    wire_send_frame(p->wire, (LinkHeader){.type = LINK_HELLO, .value = CONTRACT_VERSION},
                    buffer_slice(&hello));
}

WRAP(int, path_list_dir, (const char *dir, const char *suffix, char ***names)) {
    return strv_push(names, SLICE("0")) ?: strv_push(names, SLICE("1"));
}

WRAP(int, socket_connect_unix, (const char *path)) {
    Pool *p = &pools[find_mark(slice_of(path), "/")];

    if (p->is_gone)
        return -ENOENT;
    for (Exchange *x = exchanges; x < exchanges + n_exchanges; x++)
        x->is_open &= x->pool != p;
    link_decoder_clear(&p->decoder);

    int fd = wire_new(&p->wire);
    if (fd < 0)
        return -ENFILE;
    world_run_aside(send_hello, p);
    return fd;
}

static void end(Exchange *x, LinkOutcome outcome) {
    /* Its session is unknown, so no server has seen it. */
    if (outcome == LINK_NOT_FOUND && x->tracked >= 0)
        tracked_calls[x->tracked].runs_allowed++;
    wire_send_frame(x->pool->wire,
                    (LinkHeader){.type = LINK_END, .exchange = x->number, .value = outcome},
                    SLICE_NONE);
    x->is_open = false;
}

PRINTF_LIKE(3, 4) static void say(Exchange *x, bool is_reply, const char *format, ...) {
    AUTO_BUFFER Buffer text = {0};
    char members[1024];
    va_list arguments;
    Queue q = {0};

    buffer_append(&text, SLICE("{\"jsonrpc\":\"2.0\","));
    if (is_reply)
        buffer_printf(&text, "\"id\":%.*s,", SLICE_ARGS(jtext_find(buffer_slice(&x->body), "id")));
    va_start(arguments, format);
    vsnprintf(members, sizeof members, format, arguments);
    va_end(arguments);
    buffer_printf(&text, "%s}", members);

    Rope rope = rope_of(buffer_slice(&text), NULL);
    link_send_message(&(LinkSender){0}, &q, (LinkHeader){.exchange = x->number, .serial = is_reply},
                      &rope);
    wire_send(x->pool->wire, &q);
    if (is_reply)
        end(x, LINK_DONE);
}

static bool has_method(const Exchange *x, const char *method) {
    return jtext_string_is(jtext_find(buffer_slice(&x->body), "method"), slice_of(method));
}

static bool is_request(const Exchange *x) {
    return jtext_find(buffer_slice(&x->body), "method").data &&
           jtext_find(buffer_slice(&x->body), "id").data;
}

/* One result does for the handshake and for every list. */
static void answer(Exchange *x) {
    if (x->tracked >= 0)
        say(x, true,
            "\"result\":{\"for\":%d,\"user\":%d," PAYLOAD ",\"content\":[{\"uri\":\"u:0\"}]}",
            x->tracked, x->user);
    else
        say(x, true,
            "\"result\":{\"capabilities\":{\"tools\":{},\"resources\":{}},\"instructions\":\"%c\","
            "\"tools\":[{\"name\":\"t0\",\"user\":%d},{\"name\":\"t%u\"}],"
            "\"resources\":[{\"uri\":\"u:%d\"}]%s}",
            x->server, x->user, 1 + lists_version % 3, x->server - 'a',
            pick(8) == 7 ? ",\"nextCursor\":\"c\"" : "");
}

static void check_body(Exchange *x) {
    Slice body = buffer_slice(&x->body), id = jtext_find(body, "id");

    assert(jtext_is_valid(body));
    /* An answer reaches only the member that has asked, with that member's own id. */
    assert(jtext_find(body, "method").data ||
           (jtext_is_number(id) && *id.data == '1' + x->server - 'a'));
    if (!has_method(x, "tools/call") || (x->tracked = find_mark(body, "\"tracked\":")) < 0)
        return;

    /* A call runs once, unchanged, in its caller's name. */
    TrackedCall *tracked = &tracked_calls[x->tracked];
    assert(tracked->user == x->user && tracked->runs_allowed-- > 0);
    assert(memmem(body.data, body.size, PAYLOAD, strlen(PAYLOAD)));
}

static void on_open(Pool *p, const LinkFrame *frame) {
    Exchange *x = &exchanges[n_exchanges];
    LinkOpen open;

    assert(link_parse_open(frame->payload, &open) == 0 && open.session.size < sizeof x->session);
    if (n_exchanges == EXCHANGES_MAX) {
        p->wire->hung_up = true;
        return;
    }
    *x = (Exchange){p,
                    frame->header.exchange,
                    frame->header.value,
                    *open.server.data,
                    .user = slice_is(open.user, "ann"),
                    .tracked = -1,
                    .is_open = true};
    slice_copy_to(x->session, open.session);

    /* A session is one user's, on one member. */
    for (const Exchange *other = exchanges; *x->session && other < x; other++)
        assert(strcmp(other->session, x->session) != 0 ||
               (other->user == x->user && other->server == x->server));
    n_exchanges++;
    if (x->operation == LINK_MCP_DELETE)
        end(x, LINK_DONE);
}

static void on_frame(Exchange *x, const LinkFrame *frame) {
    x->is_open &= frame->header.type != LINK_CLOSE;
    if (frame->header.type != LINK_DATA)
        return;

    buffer_append(&x->body, frame->payload);
    check_body(x);
    if (!is_request(x))
        end(x, LINK_DONE);
    else if (!is_slow && x->tracked < 0 && !has_method(x, "subscriptions/listen"))
        answer(x);
}

bool members_read(void) {
    bool has_read = false;

    for (Pool *p = pools; p < pools + POOLS; p++) {
        AUTO_BUFFER Buffer bytes = p->wire ? p->wire->from_daemon : (Buffer){0};
        LinkFrame frame;

        if (p->wire)
            p->wire->from_daemon = (Buffer){0};
        has_read |= bytes.size > 0;
        for (Slice rest = buffer_slice(&bytes); link_decode(&p->decoder, &rest, &frame) > 0;) {
            if (frame.header.type == LINK_OPEN)
                on_open(p, &frame);
            for (Exchange *x = exchanges; x < exchanges + n_exchanges; x++)
                if (x->is_open && x->pool == p && x->number == frame.header.exchange)
                    on_frame(x, &frame);
        }
    }
    return has_read;
}

static void act_on(Exchange *x) {
    unsigned what = pick(12);

    if (what == 0)
        end(x, pick(LINK_TRY_OTHER_NODE + 1));
    else if (what == 1)
        end(x, x->operation == LINK_LIST ? LINK_GONE : LINK_NOT_FOUND);
    else if (what == 2)
        say(x, false, "\"method\":\"notifications/tools/list_changed\"");
    else if (what == 3)
        say(x, false,
            "\"method\":\"notifications/%s\",\"params\":{\"uri\":\"u:0\",\"notifications\":{}}",
            pick(2) ? "resources/updated" : "subscriptions/acknowledged");
    else if (what == 4 && x->operation != LINK_STATELESS_POST)
        say(x, false, "\"id\":%d,\"method\":\"elicitation/create\",\"params\":{\"user\":%d}",
            1 + x->server - 'a', x->user);
    else if (what == 5 && x->tracked >= 0)
        say(x, false,
            "\"method\":\"notifications/"
            "progress\",\"params\":{\"progressToken\":\"e%d\",\"progress\":%u}",
            x->tracked, ++tracked_calls[x->tracked].progress_sent);
    else if (what == 6 && is_request(x))
        say(x, true, "\"error\":{\"code\":-32601,\"message\":\"no\"}");
    else if (is_request(x))
        answer(x);
}

static void act_as(Pool *p) {
    unsigned what = pick(4);

    p->is_gone = what == 0 && pick(2);
    if (!p->wire || !p->wire->channel)
        return;
    lists_version++;
    if (what == 0)
        p->wire->hung_up = true;
    else if (what == 1)
        send_hello(p);
    else
        wire_send_frame(p->wire, (LinkHeader){.type = LINK_CHANGED, .value = pick(LISTS_ALL + 1)},
                        slice_of(p > pools   ? "c\n"
                                 : what == 2 ? "a\nann"
                                             : "b\n"));
}

void members_act(void) {
    unsigned skipped = pick(8);

    if (skipped == 7) {
        act_as(&pools[pick(POOLS)]);
        return;
    }
    for (unsigned i = n_exchanges; i-- > 0;)
        if (exchanges[i].is_open && skipped-- == 0)
            act_on(&exchanges[i]);
}

void members_time_out(void) {
    for (Exchange *x = exchanges; x < exchanges + n_exchanges; x++)
        if (x->is_open && x->operation != LINK_MCP_GET && !has_method(x, "subscriptions/listen"))
            end(x, LINK_UNAVAILABLE);
}
