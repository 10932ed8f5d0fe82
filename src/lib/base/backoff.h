/* Exponential backoff: the delay between retries doubles with each failure, up to a limit. */
#pragma once

#include "lib/base/macro.h"

/* A zeroed Backoff has seen no failure. */
typedef struct Backoff {
    usec_t delay; /* the latest delay */
} Backoff;

/* Notes one more failure, and returns how long to wait. */
static inline usec_t backoff_next(Backoff *b, usec_t first, usec_t longest) {
    return b->delay = MIN(MAX(2 * b->delay, first), longest);
}

static inline void backoff_reset(Backoff *b) {
    b->delay = 0;
}
