/* The counts by which process limits are enforced. The launcher maintains them. */
#pragma once

#include "lib/base/macro.h"

/* What a process adds to the counts of its user, its server and the pool. */
typedef struct SlotLoad {
    int used, starting, stopping;
    int untried;                 /* not yet seen to work, so it may be filling a package cache */
    int booting, booting_spares; /* holds one of the maxStarts slots */
} SlotLoad;

/* The processes of one server, of one user, or of the whole pool. */
typedef struct Slots {
    int max;
    SlotLoad load;
    usec_t last_change;

    /* Valid during one pass over the launcher's queue. */
    int promised; /* stopping processes whose slots go to earlier queue entries */
    int claimed;  /* for a server or a user: the slots that are promised to it */
    bool stuck;   /* an earlier queue entry is waiting for one of these slots */
} Slots;

/*
 * Returns true if a trial process (a probe or a prefetch) may start. Under a high limit it always
 * may: a busy pool is always full, and its next start takes the slot that the trial leaves, so no
 * additional process is evicted. Under a low limit, each process is there on purpose.
 */
static inline bool slots_admit_trial(const Slots *slots) {
    return slots->load.used - slots->load.stopping < slots->max || slots->max >= 16;
}
