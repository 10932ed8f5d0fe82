/* The FastCGI codec against libfcgi's, on generated requests and responses. */
#include <fcgiapp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/http/fcgi.h"
#include "support.h"

#define ROUNDS 300

/* What a reader has made of a request. The params are lines of NAME=VALUE. */
typedef struct Reading {
    Buffer params, body;
} Reading;

static void reading_clear(Reading *r) {
    buffer_clear(&r->params);
    buffer_clear(&r->body);
}

static void assert_same(const Buffer *a, const Buffer *b) {
    assert_int_equal(a->size, b->size);
    assert_memory_equal(buffer_string(a), buffer_string(b), a->size);
}

/* Around the places where a length takes more bytes, or more records. */
static size_t random_size(bool may_be_large) {
    static const size_t edges[] = {1, 127, 255, 8184, FCGI_MAX_LENGTH};

    return edges[random_below(may_be_large ? 5 : 3)] + random_below(3) - 1;
}

static void write_random(Buffer *out, size_t size, unsigned lowest) {
    while (size-- > 0)
        buffer_append_char(out, (char)(lowest + random_below(256 - lowest)));
}

/* The long form may be used for a short length too. */
static void write_length(Buffer *out, size_t length) {
    uint8_t bytes[] = {0x80, length >> 16, length >> 8 & 0xff, length & 0xff};
    Slice all = {(char *)bytes, sizeof bytes};

    buffer_append(out, slice_skip(all, length < 128 && random_below(4) ? 3 : 0));
}

/* With our own writer, and then with padding. libfcgi loses its place after padding elsewhere. */
static void write_record(Buffer *out, uint8_t type, uint16_t id, Slice content) {
    bool may_pad = type != FCGI_BEGIN_REQUEST && content.size > 0;
    size_t padding = may_pad && random_below(2) ? random_below(256) : 0, start = out->size;
    Queue record = {0};

    fcgi_write_record(&record, type, id, content);
    drain_queue(&record, out);
    out->data[start + offsetof(FCGI_Header, paddingLength)] = (char)padding;
    write_random(out, padding, 0);
}

static void write_stream(Buffer *out, uint8_t type, uint16_t id, Slice bytes) {
    size_t most = bytes.size < 100 ? 3 : MIN(bytes.size, FCGI_MAX_LENGTH);

    while (bytes.size > 0)
        write_record(out, type, id, random_take(&bytes, most));
    write_record(out, type, id, SLICE_NONE);
}

static void write_request(Buffer *out, uint16_t id) {
    FCGI_BeginRequestBody begin = {.roleB0 = FCGI_RESPONDER, .flags = FCGI_KEEP_CONN};
    AUTO_BUFFER Buffer params = {0}, body = {0};

    for (size_t n = random_below(8); n-- > 0;) {
        size_t name = 1 + random_size(false), value = random_size(n == 0);

        write_length(&params, name);
        write_length(&params, value);
        write_random(&params, name + value, '=' + 1);
    }
    write_random(&body, random_size(true), 0);
    write_record(out, FCGI_BEGIN_REQUEST, id, (Slice){(char *)&begin, sizeof begin});
    write_stream(out, FCGI_PARAMS, id, buffer_slice(&params));
    write_stream(out, FCGI_STDIN, id, buffer_slice(&body));
}

/* Puts the content of each record with that of its type. */
static void decode(Slice bytes, uint16_t id, Buffer by_type[static FCGI_MAXTYPE]) {
    FcgiDecoder decoder = {0};
    FcgiPiece piece;
    int r;

    while (bytes.size > 0) {
        for (Slice part = random_take(&bytes, 600);
             (r = fcgi_decode(&decoder, &part, &piece)) > 0;) {
            assert_int_equal(piece.request_id, id);
            assert_in_range(piece.type, 1, FCGI_MAXTYPE - 1);
            buffer_append(&by_type[piece.type], piece.content);
        }
        assert_int_equal(r, 0);
    }
}

static void read_with_ours(Slice request, uint16_t id, Reading *reading) {
    Buffer streams[FCGI_MAXTYPE] = {0};

    decode(request, id, streams);
    for (Slice rest = buffer_slice(&streams[FCGI_PARAMS]), name = {0}, value = {0};
         rest.size > 0;) {
        assert_int_equal(fcgi_take_param(&rest, &name, &value), 1);
        buffer_printf(&reading->params, "%.*s=%.*s\n", SLICE_ARGS(name), SLICE_ARGS(value));
    }
    buffer_append(&reading->body, buffer_slice(&streams[FCGI_STDIN]));
    for (size_t i = 0; i < FCGI_MAXTYPE; i++)
        buffer_clear(&streams[i]);
}

static void read_with_libfcgi(FCGX_Request *request, Reading *reading) {
    assert_int_equal(FCGX_Accept_r(request), 0);
    /* The first is its own FCGI_ROLE. */
    for (char **param = request->envp + 1; *param; param++)
        buffer_printf(&reading->params, "%s\n", *param);
    for (int c; (c = FCGX_GetChar(request->in)) >= 0;)
        buffer_append_char(&reading->body, (char)c);
    assert_int_equal(FCGX_GetError(request->in), 0);
}

static void compare_responses(FCGX_Request *request, int client, uint16_t id, const Buffer *body) {
    Buffer ours[FCGI_MAXTYPE] = {0}, theirs[FCGI_MAXTYPE] = {0};
    AUTO_BUFFER Buffer written = {0}, received = {0};
    Queue queue = {0};

    fcgi_write_stdout(&queue, id, buffer_slice(body));
    fcgi_write_end_request(&queue, id, FCGI_REQUEST_COMPLETE);
    drain_queue(&queue, &written);
    decode(buffer_slice(&written), id, ours);

    FCGX_PutStr(buffer_string(body), (int)body->size, request->out);
    FCGX_Finish_r(request);
    buffer_read_fd(&received, client, MIB);
    decode(buffer_slice(&received), id, theirs);

    assert_same(&theirs[FCGI_STDOUT], body);
    assert_int_equal(ours[FCGI_END_REQUEST].size, sizeof(FCGI_EndRequestBody));
    /* libfcgi leaves the reserved bytes at its end as they happen to be. */
    ours[FCGI_END_REQUEST].size = theirs[FCGI_END_REQUEST].size =
        offsetof(FCGI_EndRequestBody, reserved);
    for (size_t i = 0; i < FCGI_MAXTYPE; i++) {
        assert_same(&ours[i], &theirs[i]);
        buffer_clear(&ours[i]);
        buffer_clear(&theirs[i]);
    }
}

static void test_both_read_and_write_the_same(void **state) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof address;
    AUTO_CLOSE int listening = socket(AF_UNIX, SOCK_STREAM, 0);
    AUTO_CLOSE int client = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    FCGX_Request request;

    /* With no name, the kernel picks one. */
    assert_int_equal(bind(listening, (struct sockaddr *)&address, sizeof address.sun_family), 0);
    assert_int_equal(listen(listening, 1), 0);
    assert_int_equal(getsockname(listening, (struct sockaddr *)&address, &size), 0);
    assert_int_equal(connect(client, (struct sockaddr *)&address, size), 0);
    assert_int_equal(FCGX_Init() || FCGX_InitRequest(&request, listening, 0), 0);

    for (int round = 0; round < ROUNDS; round++) {
        CLEANUP(reading_clear) Reading ours = {0}, theirs = {0};
        AUTO_BUFFER Buffer bytes = {0};
        uint16_t id = 1 + random_below(UINT16_MAX);

        write_request(&bytes, id);
        assert_int_equal(write(client, bytes.data, bytes.size), bytes.size);
        read_with_ours(buffer_slice(&bytes), id, &ours);
        read_with_libfcgi(&request, &theirs);
        assert_int_equal(request.requestId, id);
        assert_same(&ours.params, &theirs.params);
        assert_same(&ours.body, &theirs.body);
        compare_responses(&request, client, id, &ours.body);
    }
    FCGX_Free(&request, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_both_read_and_write_the_same)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
