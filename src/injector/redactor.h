/*
 * Puts the placeholder wherever a stream has a key, also across the pieces in which it comes.
 *
 * To do that it holds back the word at the end of a piece. It does so whether or not that begins
 * like a key, or a server could find a key letter by letter, by seeing what is late.
 */
#pragma once

#include "injector/keyring.h"

typedef struct Redactor {
    const Keyring *keyring;
    Alias sent;      /* the Basic credentials of the request, or zeroed */
    bool keeps_size; /* a placeholder is cut or padded to the size of what it replaces */
    Buffer held;
} Redactor;

void redactor_feed(Redactor *r, Slice bytes, Buffer *out);
/* For the last piece. The next begins another stream. */
void redactor_finish(Redactor *r, Slice bytes, Buffer *out);
void redactor_clear(Redactor *r);

/* Whether nothing would have to be cut or padded. */
bool redactor_fits_sizes(const Redactor *r);
