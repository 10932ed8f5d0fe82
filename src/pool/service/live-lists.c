/*
 * The lists of a running process that several sessions share, as it has last given them. They may
 * have changed since it started, so they are not in the list cache. However many of the hub's
 * clients want them at once, the process is asked once.
 */
#include "lib/json/json-text.h"
#include "pool/service/service-private.h"

#define CURRENT_TIME SECOND

/* A server that does one thing at a time must not hold up every list during a long call. */
#define REFRESH_WAIT (250 * MSEC)

bool live_lists_take(Worker *w, const ListResult *list) {
    LiveLists *live = &w->live;
    LivePart *part = &live->parts[list->kind];
    SharedResult *old = part->result;
    ResultSet *results = list_cache_results(service_of_worker(w)->services->list_cache);

    part->result =
        list->has_failed
            ? NULL
            : result_set_add(results, list->result.data ? list->result : SLICE(NO_SUCH_LIST));
    free(part->error);
    part->error = jtext_string_dup(jtext_find(list->error, "message"));
    part->asked_at = 0;
    part->answered_at = clock_now();
    live->current |= LIST_BIT(list->kind);
    list_waiters_wake(&live->waiters, LIST_BIT(list->kind));

    bool is_news = part->was_missed && part->result != old && list->kind != PART_INIT_RESULT;
    part->was_missed = false;
    shared_result_unref(&old);
    return is_news;
}

bool live_lists_await(Worker *w, ListKind kind, bool has_waited) {
    LivePart *part = &w->live.parts[kind];
    bool has_answered = part->answered_at > 0;

    if (has_answered &&
        (kind == PART_INIT_RESULT || (has_waited && part->asked_at == 0) ||
         ((w->live.current & LIST_BIT(kind)) && clock_now() - part->answered_at < CURRENT_TIME)))
        return true;
    if (part->asked_at == 0 && kind != PART_INIT_RESULT && worker_is_ready(w))
        part->asked_at = clock_now();
    if (part->asked_at > 0)
        translator_fetch_lists(w->translator, LIST_BIT(kind));

    bool goes_without = has_answered && clock_now() - part->asked_at >= REFRESH_WAIT;
    part->was_missed |= goes_without;
    return goes_without;
}

void live_lists_clear(LiveLists *live) {
    list_waiters_wake(&live->waiters, ALL_PARTS);
    for (ListKind kind = 0; kind < PARTS; kind++) {
        shared_result_unref(&live->parts[kind].result);
        free(TAKE_PTR(live->parts[kind].error));
    }
}
