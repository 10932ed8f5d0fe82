/*
 * Whether a server works. It fails from when the relay has seen it fail until the relay has seen it
 * work, however long that is. A zeroed one has seen no failure.
 */
#pragma once

#include "base/macro.h"

/* In the order of what it takes to show that it is over. */
typedef enum Fault {
    FAULT_NONE,
    FAULT_EXEC, /* its command cannot be run */
    FAULT_START,
    FAULT_CALLS, /* it starts, and then crashes, hangs or cannot be reached */
} Fault;

typedef struct Health {
    Fault fault;
    char cause[800];                        /* in words for a client */
    void (*changed)(struct Health *health); /* it has begun or ceased to fail. Optional */
} Health;

void health_note_fault(Health *h, Fault fault, const char *format, ...) PRINTF_LIKE(3, 4);
/* The server has done what that fault, and each lesser one, would have kept it from. */
void health_note_success(Health *h, Fault disproved);

static inline bool health_is_failing(const Health *h) {
    return h->fault != FAULT_NONE;
}
