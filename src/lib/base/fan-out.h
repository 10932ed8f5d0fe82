/*
 * Delivers items to many recipients in paced batches. A message to thousands of streams costs the
 * front and nginx far more time than it costs us, and all other traffic would wait behind it.
 */
#pragma once

#include "lib/base/table.h"
#include "lib/base/timer.h"

/* With at most this many recipients, the owner may as well deliver directly. */
#define FAN_OUT_FEW 16

typedef struct FanOut FanOut;

typedef struct FanOutItem {
    List node;
    TableEntry entry;
    size_t size;
} FanOutItem;

typedef struct FanOutOps {
    /* Appends a list node for each recipient. A recipient that goes away just unlinks its node. */
    void (*gather)(FanOut *f, FanOutItem *item, List *recipients);
    void (*deliver)(FanOutItem *item, List *recipient);
    void (*release)(FanOutItem *item);
    /* While the FanOut is full, the owner should pause the source of the items. */
    void (*set_full)(FanOut *f, bool is_full);
} FanOutOps;

struct FanOut {
    const FanOutOps *ops;
    List waiting;
    Table waiting_by_key;
    size_t size;
    FanOutItem *current;
    List recipients; /* those still waiting for `current` */
    Alarm pace;      /* initialised on first use */
    bool is_full;
};

void fan_out_init(FanOut *f, const FanOutOps *ops);

/* Drops all undelivered items. The FanOut can be used again. */
void fan_out_clear(FanOut *f);

/*
 * Takes ownership of the item. If `key` is not 0 and an item with the same key is still waiting,
 * the new item is dropped.
 */
void fan_out_add(FanOut *f, FanOutItem *item, uint64_t key, size_t size);

/* Makes `count` deliveries now, or fewer if the items are large. */
void fan_out_deliver(FanOut *f, size_t count);

static inline bool fan_out_is_idle(const FanOut *f) {
    return !f->current && list_empty(&f->waiting);
}
