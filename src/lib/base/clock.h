/* The monotonic clock, which all deadlines use. */
#pragma once

#include <time.h>

#include "lib/base/macro.h"

#define MINUTE_SECONDS 60L
#define HOUR_SECONDS (60 * MINUTE_SECONDS)
#define DAY_SECONDS (24 * HOUR_SECONDS)

static inline usec_t clock_now(void) {
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (usec_t)now.tv_sec * SECOND + (usec_t)now.tv_nsec / 1000;
}

/* For printing with "%g". */
static inline double usec_to_seconds(usec_t duration) {
    return (double)duration / SECOND;
}

/* Returns the milliseconds until the deadline, rounded up, as a timeout for poll(). */
static inline int clock_msec_until(usec_t deadline) {
    usec_t now = clock_now();

    return deadline > now ? (int)MIN((deadline - now + MSEC - 1) / MSEC, INT32_MAX) : 0;
}
