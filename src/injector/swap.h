/*
 * Puts keys into the head of a request. A host may publish anything else that it is sent, so a
 * placeholder is swapped only where it is the whole credential, in the one place that its rule
 * names, and only if the request has that place once.
 */
#pragma once

#include "injector/http-head.h"
#include "injector/keyring.h"

typedef struct Swap {
    const Keyring *keyring;
    const char *host;
    unsigned port;
    const HttpHead *head;
    Alias *sent;  /* gets Basic credentials that have been swapped */
    Buffer *note; /* gets a line for the log, where a placeholder is somewhere else */
} Swap;

void swap_write_target(const Swap *s, Buffer *out);
void swap_write_field(const Swap *s, const HttpField *field, Buffer *out);
