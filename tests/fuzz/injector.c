/*
 * A server's requests, a byte 1, and a host's responses. A byte 2 stands for the placeholder in the
 * first, and for the key in the second. The key reaches the host only in its own place, and never
 * the server, however the input is cut up.
 */
#include "fuzz.h"
#include "injector/rewriter.h"
#include "injector/tls.h"

#define HOST "api.example"
#define KEY "Tk3yTk3yTk3yTk3yTk3yTk3y"

static void expand(Slice text, const char *word, Buffer *out) {
    for (size_t i = 0; i < text.size; i++)
        buffer_append(out, text.data[i] == '\2' ? slice_of(word) : (Slice){text.data + i, 1});
}

static bool offer(Rewriter *r, void (*take)(Rewriter *, Slice *), Slice *rest, size_t size) {
    Slice piece = slice_head(*rest, size);
    size_t before = piece.size;

    take(r, &piece);
    slice_take(rest, before - piece.size);
    return piece.size < before;
}

static void converse(Keyring *keyring, Slice requests, Slice responses, size_t size,
                     Buffer *to_host) {
    Rewriter r;

    rewriter_init(&r, keyring, HOST, 443);
    for (bool has_moved = true; has_moved;) {
        has_moved = offer(&r, rewriter_take_request, &requests, size) ||
                    offer(&r, rewriter_take_response, &responses, size);
        if (!has_moved)
            rewriter_take_end(&r, size % 2);
        assert(!memmem(buffer_string(&r.to_server), r.to_server.size, KEY, strlen(KEY)) &&
               r.to_server.size < MIB);
        has_moved |= r.to_host.size > 0 || r.to_server.size > 0;
        buffer_append(to_host, buffer_slice(&r.to_host));
        buffer_reset(&r.to_host);
        buffer_reset(&r.to_server);
    }
    rewriter_clear(&r);
}

static void assert_in_place(const Buffer *sent) {
    const char *start = buffer_string(sent), *end = start + sent->size;

    for (const char *key = start; (key = memmem(key, (size_t)(end - key), KEY, strlen(KEY)));
         key++) {
        const char *line = memrchr(start, '\n', (size_t)(key - start)), *after = key + strlen(KEY);

        assert((line && strncasecmp(line, "\nAuthorization: ", strlen("\nAuthorization: ")) == 0 &&
                key[-1] == ' ' && *after == '\r') ||
               (strchr("?&", key[-3]) && strncmp(key - 2, "k=", 2) == 0 && strchr("& ", *after)));
    }
}

static void fuzz(Slice input) {
    static Tls tls;
    CLEANUP(keyring_clear) Keyring keyring = {0};
    AUTO_BUFFER Buffer requests = {0}, responses = {0}, whole = {0}, in_pieces = {0};
    char name[HOST_NAME_SIZE];
    Slice rest = input, first;

    assert(tls.peeking || tls_init(&tls));
    tls_read_hello(&tls, input, name);
    assert(!strpbrk(name, " ,\r\n"));

    /* Only a server that knew it could send the key itself. */
    if (input.size > 0 && memmem(input.data, input.size, "Tk3y", 4))
        return;
    assert(keyring_init(&keyring,
                        (char *[]){"A header Authorization " HOST, "B parameter k " HOST, NULL},
                        (char *[]){"A=" KEY, "B=" KEY, NULL}) == 0);
    slice_split(&rest, '\1', &first);
    expand(first, keyring.keys[input.size % 2].placeholder, &requests);
    expand(rest, KEY, &responses);
    converse(&keyring, buffer_slice(&requests), buffer_slice(&responses), 16 * KIB, &whole);
    converse(&keyring, buffer_slice(&requests), buffer_slice(&responses), piece_size(input),
             &in_pieces);
    assert_in_place(&whole);
    assert_in_place(&in_pieces);
}
