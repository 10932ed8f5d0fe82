#include "pool/session-id.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/text.h"

#define N_DIGITS 32

int session_id_generate(SessionId *id) {
    return getrandom(id, sizeof *id, 0) == sizeof *id ? 0 : -EIO;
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

Slice session_id_prefix(const SessionId *id, SessionIdText *storage) {
    return slice_head(session_id_format(id, storage), 12);
}
