/*
 * Whether a server works. It fails from when the relay has seen it fail until the relay has seen it
 * work, however long that is. A zeroed one has seen no failure.
 */
#pragma once

#include "lib/base/macro.h"

/* Flags, since each is over by itself: an old process may answer while no new one can start. */
typedef enum Fault {
    FAULT_NONE = 0,
    FAULT_EXEC = 1 << 0, /* its command cannot be run */
    FAULT_START = 1 << 1,
    FAULT_CALLS = 1 << 2, /* it starts, and then crashes, hangs or cannot be reached */
    FAULT_ANY = FAULT_EXEC | FAULT_START | FAULT_CALLS,
} Fault;

typedef struct Health {
    Fault fault;
    char cause[800];                        /* in words for a client */
    void (*changed)(struct Health *health); /* it has begun or ceased to fail. Optional */
} Health;

/* A cause, for a server's name, that repeats nothing of what it has said to any one user. */
#define HEALTH_REFUSES_CREDENTIALS \
    "Server \"%s\" has failed with each user's credentials that were tried: it is down, or they " \
    "are no longer valid"

void health_note_fault(Health *h, Fault fault, const char *format, ...) PRINTF_LIKE(3, 4);
/* The server has done what those faults would have kept it from. */
void health_note_success(Health *h, Fault disproved);

static inline bool health_is_failing(const Health *h) {
    return h->fault != FAULT_NONE;
}
