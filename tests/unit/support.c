#include "support.h"

#include "fake-clock.h"

#define PICK(array) (array)[random_below(ELEMENTSOF(array))]

size_t random_below(size_t bound) {
    static unsigned short state[3];
    static bool seeded;

    if (!seeded)
        state[1] = (unsigned short)strtoul(getenv("TEST_SEED") ?: "1", NULL, 10);
    seeded = true;
    return (size_t)nrand48(state) % bound;
}

Slice random_take(Slice *s, size_t most) {
    return slice_take(s, 1 + random_below(most));
}

static void random_space(Buffer *out) {
    static const char *const spaces[] = {"", "", "", " ", "\t", "\r\n", "  \n "};

    buffer_append(out, slice_of(PICK(spaces)));
}

static void random_string(Buffer *out) {
    static const char *const parts[] = {
        "a", "plain ASCII text", "\\\"", "\\\\",    "\\/", "\\n", "\\u00e9", "\\ud83d\\ude00",
        "é", "\xe2\x80\xa8",     "😀",    "{\\\"id", "}",   "],",  ":",       "\x7f",
    };

    buffer_append_char(out, '"');
    for (size_t n = random_below(6); n > 0; n--)
        buffer_append(out, slice_of(PICK(parts)));
    buffer_append_char(out, '"');
}

static void random_container(Buffer *out, unsigned depth, bool object) {
    static const char *const keys[] = {"id",    "method",        "params", "result",
                                       "_meta", "progressToken", "name",   "other"};
    size_t first = random_below(ELEMENTSOF(keys)), n = random_below(ELEMENTSOF(keys));

    buffer_append_char(out, object ? '{' : '[');
    for (size_t i = 0; i < n; i++) {
        buffer_append(out, i > 0 ? SLICE(",") : SLICE(""));
        random_space(out);
        if (object)
            buffer_printf(out, "\"%s\":", keys[(first + i) % ELEMENTSOF(keys)]);
        random_json(out, depth - 1);
    }
    random_space(out);
    buffer_append_char(out, object ? '}' : ']');
}

void random_json(Buffer *out, unsigned depth) {
    static const char *const words[] = {"0",      "-0",   "17",    "1.10", "-2.5E+3",
                                        "1e-400", "true", "false", "null", "98765432109876543210"};
    size_t kind = random_below(depth > 0 ? 6 : 2);

    random_space(out);
    if (kind == 0)
        buffer_append(out, slice_of(PICK(words)));
    else if (kind == 1)
        random_string(out);
    else
        random_container(out, depth, kind != 2);
    random_space(out);
}

void drain_queue(Queue *q, Buffer *out) {
    struct iovec iov;

    assert_false(q->failed);
    while (queue_fill_iovec(q, &iov, 1) == 1) {
        buffer_append(out, (Slice){iov.iov_base, iov.iov_len});
        queue_consume(q, iov.iov_len);
    }
    assert_int_equal(q->size, 0);
}

char *with_double_quotes(const char *text) {
    char *copy = strdup(text);

    for (char *c = copy; (c = strchr(c, '\''));)
        *c = '"';
    return copy;
}

const Envelope *envelope_of(const char *text) {
    static Envelope *recent[8];
    static size_t n;
    AUTO_FREE char *json = with_double_quotes(text);
    Envelope **e = &recent[n++ % ELEMENTSOF(recent)];

    envelope_free(e);
    *e = envelope_new();
    assert_int_equal(envelope_feed(*e, slice_of(json)), 0);
    assert_int_equal(envelope_finish(*e), 0);
    assert_true(envelope_is_json(*e));
    return *e;
}

const Message *message_of(const char *text) {
    return &envelope_of(text)->first;
}

int start_clock(void **state) {
    fake_clock_start();
    return 0;
}

int stop_clock(void **state) {
    return fake_clock_stop() ? 0 : -1;
}

void pass_time(usec_t duration) {
    for (usec_t end = clock_now() + duration; fake_clock_advance(end);)
        continue;
}
