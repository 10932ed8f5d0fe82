#include "lib/base/fan-out.h"

#define BATCH 64
#define PAUSE (4 * MSEC)

/* Every SIZE_UNIT bytes of an item count as one extra delivery. */
#define SIZE_UNIT (4 * KIB)

#define WAITING_MAX MIB

static void note_size(FanOut *f) {
    bool is_full = f->size > WAITING_MAX;

    if (is_full != f->is_full)
        f->ops->set_full(f, f->is_full = is_full);
}

static bool take_next(FanOut *f) {
    if (f->current)
        f->ops->release(f->current);
    if (!(f->current = LIST_FIRST(&f->waiting, FanOutItem, node)))
        return false;
    list_remove(&f->current->node);
    table_remove(&f->waiting_by_key, &f->current->entry);
    f->size -= f->current->size;
    return true;
}

void fan_out_deliver(FanOut *f, size_t count) {
    for (size_t spent = 0; spent < count; spent++) {
        List *recipient = f->recipients.next;

        if (!list_empty(&f->recipients)) {
            list_remove(recipient);
            f->ops->deliver(f->current, recipient);
            spent += f->current->size / SIZE_UNIT;
        } else if (take_next(f)) {
            f->ops->gather(f, f->current, &f->recipients);
        } else
            break;
    }
    note_size(f);
}

static void on_pace(Alarm *alarm) {
    FanOut *f = CONTAINER_OF(alarm, FanOut, pace);

    fan_out_deliver(f, BATCH);
    if (!fan_out_is_idle(f))
        alarm_set(alarm, PAUSE);
}

void fan_out_init(FanOut *f, const FanOutOps *ops) {
    *f = (FanOut){.ops = ops};
    list_init(&f->waiting);
    list_init(&f->recipients);
}

void fan_out_clear(FanOut *f) {
    while (!list_empty(&f->recipients))
        list_remove(f->recipients.next);
    while (take_next(f))
        continue;
    table_clear(&f->waiting_by_key);
    alarm_clear(&f->pace);
    f->is_full = false;
}

void fan_out_add(FanOut *f, FanOutItem *item, uint64_t key, size_t size) {
    if (key != 0 && TABLE_FIND(&f->waiting_by_key, key, FanOutItem, entry)) {
        f->ops->release(item);
        return;
    }
    *item = (FanOutItem){.size = size};
    list_init(&item->node);
    list_append(&f->waiting, &item->node);
    if (key != 0)
        table_insert(&f->waiting_by_key, &item->entry, key);
    f->size += size;
    note_size(f);

    if (!f->pace.source && alarm_init(&f->pace, on_pace) < 0)
        fan_out_deliver(f, SIZE_MAX);
    else if (!f->pace.set)
        alarm_set(&f->pace, 0);
}
