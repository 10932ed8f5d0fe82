/* The counts that the caps on processes go by. The launcher keeps them. */
#pragma once

#include "lib/base/macro.h"

/* What a process adds to the counts of its user, its server and the pool. */
typedef struct SlotLoad {
    int used, starting, stopping;
    int untried;                 /* it may still be filling a package cache */
    int booting, booting_spares; /* it holds one of the slots for starts */
} SlotLoad;

/* The processes of one server, of one user, or of the whole pool. */
typedef struct Slots {
    int max;
    SlotLoad load;
    usec_t last_change;

    /* During one pass over the launcher's queue. */
    int promised; /* stopping processes whose slot an earlier entry will get */
    int claimed;  /* for a server or a user: slots that are promised to it */
    bool stuck;   /* an earlier entry has to wait for one of these */
} Slots;

/*
 * Whether a process that only tries a server may start. A busy pool is always full, and its next
 * start takes the slot that this one leaves, so nobody loses more by it. Under a low cap, each
 * process is there on purpose.
 */
static inline bool slots_admit_trial(const Slots *slots) {
    return slots->load.used - slots->load.stopping < slots->max || slots->max >= 16;
}
