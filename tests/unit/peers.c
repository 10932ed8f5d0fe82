#include "peers.h"

static void add_line(Buffer *lines, const Rope *line) {
    rope_write(lines, line);
    buffer_append_char(lines, '\n');
}

static bool on_answer(void *owner, Call *call, const CallReply *answer) {
    add_line(&((FakeClient *)owner)->got, answer->reply);
    return ((FakeClient *)owner)->reach == DELIVERY_SENT;
}

static void on_notify(void *owner, Subject subject, Call *call, const Rope *notification) {
    add_line(&((FakeClient *)owner)->got, notification);
}

static Delivery on_ask(void *owner, Call *call, const Rope *request) {
    FakeClient *c = owner;

    if (c->reach == DELIVERY_SENT)
        add_line(&c->got, request);
    return c->reach;
}

static void on_call_ended(void *owner, Call *call, Outcome outcome, const char *cause) {
    FakeClient *c = owner;

    c->n_ended++;
    c->outcome = outcome;
}

void fake_client_init(FakeClient *c, const char *user, bool is_stateless) {
    static const ClientOps ops = {on_answer, on_notify, on_ask, .call_ended = on_call_ended};

    *c = (FakeClient){.client = client_new(slice_of(user), is_stateless, &ops, c)};
    assert_non_null(c->client);
}

void fake_client_clear(FakeClient *c) {
    client_free(&c->client);
    buffer_clear(&c->got);
}

void fake_server_write(void *lines, const Rope *line, const Call *call) {
    add_line(lines, line);
}

size_t fake_server_unread(void *lines) {
    return 0;
}

void fake_server_ignore(void *lines) {
}

void expect_lines(Buffer *lines, const char *expected) {
    AUTO_FREE char *text = with_double_quotes(expected);

    assert_string_equal(buffer_string(lines), text);
    buffer_clear(lines);
}

void expect_part(Buffer *lines, const char *part) {
    AUTO_FREE char *text = with_double_quotes(part);

    if (!strstr(buffer_string(lines), text))
        fail_msg("no %s in: %s", text, buffer_string(lines));
    buffer_clear(lines);
}
