/*
 * A server's health. It is failing from when the relay sees it fail until the relay sees it work,
 * however long that takes. A zeroed Health has seen no failure.
 */
#pragma once

#include "lib/base/macro.h"

/* Flags, since each clears separately: an old process may answer while no new one can start. */
typedef enum Fault {
    FAULT_NONE = 0,
    FAULT_EXEC = 1 << 0, /* its command cannot be run */
    FAULT_START = 1 << 1,
    FAULT_CALLS = 1 << 2, /* it starts, and then crashes, hangs or cannot be reached */
    FAULT_ANY = FAULT_EXEC | FAULT_START | FAULT_CALLS,
} Fault;

typedef struct Health {
    Fault fault;
    char cause[800];                        /* worded for a client */
    void (*changed)(struct Health *health); /* optional; called when failing begins or ends */
} Health;

/* A cause that repeats nothing that the server has said to any one user. Takes its name. */
#define HEALTH_REFUSES_CREDENTIALS \
    "Server \"%s\" has failed with each user's credentials that were tried: it is down, or they " \
    "are no longer valid"

void health_note_fault(Health *h, Fault fault, const char *format, ...) PRINTF_LIKE(3, 4);
/* Clears the faults in `disproved`: the server has done what they would have prevented. */
void health_note_success(Health *h, Fault disproved);

static inline bool health_is_failing(const Health *h) {
    return h->fault != FAULT_NONE;
}
