/*
 * Puts keys into the head of a request. A host may publish anything else that it is sent, so a
 * placeholder is swapped only if it is the whole credential, is in the header or parameter that its
 * rule names, and that occurs only once in the request.
 */
#pragma once

#include "injector/http-head.h"
#include "injector/keyring.h"

typedef struct Swap {
    const Keyring *keyring;
    const char *host;
    unsigned port;
    const HttpHead *head;
    Alias *sent;  /* receives the Basic credentials that have been swapped */
    Buffer *note; /* receives a log message if a placeholder is in the wrong place */
} Swap;

void swap_write_target(const Swap *s, Buffer *out);
void swap_write_field(const Swap *s, const HttpField *field, Buffer *out);
