/*
 * Delivers items to many recipients, a few hundred at a time. A message to thousands of streams
 * takes the front and nginx far longer than it takes us, and all other traffic would wait behind
 * it.
 */
#pragma once

#include "lib/base/table.h"
#include "lib/base/timer.h"

/* Up to this many recipients, the owner may as well deliver at once. */
#define FAN_OUT_FEW 16

typedef struct FanOut FanOut;

typedef struct FanOutItem {
    List node;
    TableEntry entry;
    size_t size;
} FanOutItem;

typedef struct FanOutOps {
    /* Appends a node of each recipient. One that goes away meanwhile just unlinks its node. */
    void (*gather)(FanOut *f, FanOutItem *item, List *recipients);
    void (*deliver)(FanOutItem *item, List *recipient);
    void (*release)(FanOutItem *item);
    /* While it is full, the source of the items should be paused. */
    void (*set_full)(FanOut *f, bool is_full);
} FanOutOps;

struct FanOut {
    const FanOutOps *ops;
    List waiting;
    Table waiting_by_key;
    size_t size;
    FanOutItem *current;
    List recipients; /* who have yet to get that */
    Alarm pace;      /* made when it is first needed */
    bool is_full;
};

void fan_out_init(FanOut *f, const FanOutOps *ops);

/* Drops what has not been delivered. It can be used again. */
void fan_out_clear(FanOut *f);

/* Takes the item. One whose `key` is not 0 is dropped if another with that key has yet to begin. */
void fan_out_add(FanOut *f, FanOutItem *item, uint64_t key, size_t size);

/* Makes that many deliveries now, or fewer of large items. */
void fan_out_deliver(FanOut *f, size_t count);

static inline bool fan_out_is_idle(const FanOut *f) {
    return !f->current && list_empty(&f->waiting);
}
