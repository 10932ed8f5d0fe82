/*
 * Replaces each key in a stream with its placeholder, even if the key is split between pieces.
 *
 * To do so it holds back the word at the end of each piece, whether or not that begins like a key.
 * Otherwise a server could guess a key letter by letter, from which bytes are delayed.
 */
#pragma once

#include "injector/keyring.h"

typedef struct Redactor {
    const Keyring *keyring;
    Alias sent;      /* the Basic credentials of the request, or zeroed */
    bool keeps_size; /* cut or pad a placeholder to the size of what it replaces */
    Buffer held;
} Redactor;

void redactor_feed(Redactor *r, Slice bytes, Buffer *out);
/* Feeds the last piece. The next call begins a new stream. */
void redactor_finish(Redactor *r, Slice bytes, Buffer *out);
void redactor_clear(Redactor *r);

/* Returns true if every placeholder has the size of its key, so none needs cutting or padding. */
bool redactor_fits_sizes(const Redactor *r);
