#include "pool/store/result-parts.h"

#include <errno.h>

#include "lib/base/timer.h"

#define OWNERS_SIZE_MAX (64 * MIB)
#define OWNERS_TEXTS_MAX 64
#define TOTAL_SIZE_MAX (256 * MIB)
#define TEXTS_MAX 8192

typedef struct KeptText {
    Timer timer; /* its queue has them all, the least recently read first */
    ResultParts *parts;
    Digest owner;
    RandomId id;
    size_t size;
    char text[];
} KeptText;

struct ResultParts {
    TimerQueue texts;
    size_t size, count;
};

static void kept_text_free(KeptText *kept) {
    kept->parts->size -= kept->size;
    kept->parts->count--;
    timer_stop(&kept->timer);
    free(kept);
}

static void on_expiry(Timer *timer) {
    kept_text_free(CONTAINER_OF(timer, KeptText, timer));
}

int result_parts_new(ResultParts **parts) {
    AUTO_FREE ResultParts *p = calloc(1, sizeof *p);
    int r =
        p ? timer_queue_init(&p->texts, RESULT_PARTS_MINUTES * MINUTE_SECONDS * SECOND, on_expiry)
          : -ENOMEM;

    if (r == 0)
        *parts = TAKE_PTR(p);
    return r;
}

void result_parts_free(ResultParts **parts) {
    ResultParts *p = TAKE_PTR(*parts);

    if (!p)
        return;
    LIST_FOREACH(KeptText, kept, &p->texts.timers, timer.node)
        kept_text_free(kept);
    timer_queue_clear(&p->texts);
    free(p);
}

static void make_room(ResultParts *p, const Digest *owner, size_t wanted) {
    size_t size = wanted, count = 1;

    LIST_FOREACH(KeptText, kept, &p->texts.timers, timer.node)
        if (digest_equal(&kept->owner, owner)) {
            size += kept->size;
            count++;
        }
    LIST_FOREACH(KeptText, kept, &p->texts.timers, timer.node)
        if (digest_equal(&kept->owner, owner) &&
            (size > OWNERS_SIZE_MAX || count > OWNERS_TEXTS_MAX)) {
            size -= kept->size;
            count--;
            kept_text_free(kept);
        }
    LIST_FOREACH(KeptText, kept, &p->texts.timers, timer.node)
        if (p->size + wanted > TOTAL_SIZE_MAX || p->count >= TEXTS_MAX)
            kept_text_free(kept);
}

bool result_parts_add(ResultParts *p, const Digest *owner, Slice text, RandomId *id) {
    if (text.size > OWNERS_SIZE_MAX)
        return false;
    make_room(p, owner, text.size);

    KeptText *kept = malloc(sizeof *kept + text.size);
    if (!kept)
        return false;
    *kept =
        (KeptText){.parts = p, .owner = *owner, .id = *id = secret_make_id(), .size = text.size};
    slice_copy_to(kept->text, text);
    timer_init(&kept->timer);
    timer_start(&kept->timer, &p->texts);
    p->size += text.size;
    p->count++;
    return true;
}

Slice result_parts_find(ResultParts *p, const Digest *owner, Slice id) {
    LIST_FOREACH(KeptText, kept, &p->texts.timers, timer.node)
        if (digest_equal(&kept->owner, owner) && slice_is(id, kept->id.text)) {
            timer_start(&kept->timer, &p->texts);
            return (Slice){kept->text, kept->size};
        }
    return SLICE_NONE;
}
