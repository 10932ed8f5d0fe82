/* The pause between tries of something that keeps failing. It doubles, up to a limit. */
#pragma once

#include "lib/base/macro.h"

/* A zeroed one has seen no failure. */
typedef struct Backoff {
    usec_t delay; /* the latest pause */
} Backoff;

/* Notes one more failure, and returns how long to wait. */
static inline usec_t backoff_next(Backoff *b, usec_t first, usec_t longest) {
    return b->delay = MIN(MAX(2 * b->delay, first), longest);
}

static inline void backoff_reset(Backoff *b) {
    b->delay = 0;
}
