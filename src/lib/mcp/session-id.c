#include "lib/mcp/session-id.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "lib/base/text.h"

#define N_DIGITS 32

int session_id_generate(SessionId *id, const char *tag) {
    SessionIdText digits;

    if (getrandom(id, sizeof *id, 0) != sizeof *id)
        return -EIO;

    Slice text = session_id_format(id, &digits);
    slice_copy_to(digits.text, slice_of(tag));
    return session_id_parse(text, id) ? 0 : -EINVAL;
}

bool session_id_parse(Slice text, SessionId *id) {
    if (text.size != N_DIGITS)
        return false;

    *id = (SessionId){0};
    for (size_t i = 0; i < N_DIGITS; i++) {
        uint64_t *half = &id->half[i / (N_DIGITS / 2)];
        int digit = hex_digit_value(text.data[i]);

        if (digit < 0 || (digit > 9 && text.data[i] < 'a'))
            return false;
        *half = *half << 4 | (unsigned)digit;
    }
    return true;
}

Slice session_id_format(const SessionId *id, SessionIdText *storage) {
    snprintf(storage->text, sizeof storage->text, "%016" PRIx64 "%016" PRIx64, id->half[0],
             id->half[1]);
    return (Slice){storage->text, N_DIGITS};
}

bool session_id_equal(const SessionId *a, const SessionId *b) {
    return ((a->half[0] ^ b->half[0]) | (a->half[1] ^ b->half[1])) == 0;
}

Slice session_id_prefix(const SessionId *id, SessionIdText *storage) {
    session_id_format(id, storage);
    storage->text[SESSION_ID_PREFIX] = '\0';
    return (Slice){storage->text, SESSION_ID_PREFIX};
}

bool session_id_parse_prefix(Slice text, SessionId *id) {
    char whole[N_DIGITS];

    memset(whole, '0', sizeof whole);
    slice_copy_to(whole, slice_head(text, SESSION_ID_PREFIX));
    return text.size == SESSION_ID_PREFIX && session_id_parse((Slice){whole, N_DIGITS}, id);
}

uint64_t session_id_key(const SessionId *id) {
    return id->half[0] >> (64 - 4 * SESSION_ID_PREFIX);
}
