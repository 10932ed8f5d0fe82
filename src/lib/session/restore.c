/* Brings the stored sessions back when the program starts. */
#include <errno.h>

#include "lib/base/strv.h"
#include "lib/session/session-private.h"

typedef struct Loading {
    SessionRegistry *registry;
    const SessionLoader *loader;
    bool is_late; /* the directory was locked or unusable at first: records may be another pool's */
    void *userdata;
} Loading;

typedef struct Loaded {
    Session *session;
    usec_t unused_for;
} Loaded;

static usec_t age_of(int64_t then) {
    return (usec_t)MAX(time(NULL) - then, 0) * SECOND;
}

/*
 * Returns 1 if the session was restored, 0 if it has expired or is unwanted, or a negative errno.
 */
static int restore(const Loading *loading, const SessionId *name, SessionRecord *r,
                   Loaded *loaded) {
    SessionSet *set = loading->loader->find_set(loading->userdata, r->server);

    if (!set || !set->settings.revives)
        return 0;

    session_record_allow_for_clock(r);
    usec_t age = r->in_use ? 0 : age_of(r->last_used);
    usec_t unused_for = age - MIN(age, saver_use_precision(set));
    if (set->settings.unused_timeout > 0 && unused_for >= set->settings.unused_timeout)
        return 0;

    /* The record of its first tool call, or of the first that wrote, may not have reached the disk.
     */
    bool may_have_state = (!r->has_state || r->has_only_read) &&
                          file_store_may_be_stale(loading->registry->saver.store);
    r->has_state |= may_have_state;
    r->has_only_read &= !may_have_state;

    Session *s;
    int error = session_restore(set, name, r, &s);
    if (error < 0)
        return error;
    if ((error = loading->loader->adopt(loading->userdata, s, r)) < 0) {
        session_discard(s);
        return error;
    }
    s->info.began -= age_of(r->began);
    s->info.last_used -= age;
    s->saved = (SavedState){s->saved.node, clock_now(), .exists = true};
    if (r->in_use || may_have_state)
        session_note_change(s, may_have_state);
    *loaded = (Loaded){s, unused_for};
    return 1;
}

static bool load_one(const Loading *loading, const char *name, Loaded *loaded) {
    CLEANUP(session_record_clear) SessionRecord record = {0};
    FileStore *store = loading->registry->saver.store;
    AUTO_BUFFER Buffer text = {0};
    SessionId id;

    if (!session_id_parse_prefix(slice_of(name), &id) ||
        session_find_by_prefix(loading->registry, &id))
        return false;

    int r = file_store_read(store, name, &text, SESSION_RECORD_MAX)
                ?: session_record_parse(buffer_slice(&text), &record)
                   ?: restore(loading, &id, &record, loaded);
    bool damaged = r == -EBADMSG || r == -EFBIG;
    if (r < 0)
        log_warning("session %s is lost: %s", name,
                    damaged                 ? "its record is damaged"
                    : r == -EPROTONOSUPPORT ? "its record is from a later release"
                                            : strerror(-r));
    if ((r == 0 && !loading->is_late) || damaged)
        file_store_put(store, name, SLICE_NONE, false);
    return r > 0;
}

static int oldest_first(const void *a, const void *b) {
    usec_t first = ((const Loaded *)a)->unused_for, second = ((const Loaded *)b)->unused_for;

    return (first < second) - (first > second);
}

static void await_client(const Loaded *loaded) {
    Session *s = loaded->session;

    if (s->info.transport == TRANSPORT_SSE)
        session_touch(s);
    else
        timer_start_aged(&s->timer, &s->set->unused, loaded->unused_for);
}

void session_registry_load_records(SessionRegistry *registry, bool is_late) {
    SessionSaver *saver = &registry->saver;
    AUTO_STRV char **names = NULL;
    size_t n = 0;

    if (!saver->store || !saver->loader || saver->has_loaded)
        return;
    saver->has_loaded = true;

    int r = file_store_list(saver->store, &names);
    AUTO_FREE Loaded *all = calloc(strv_length(names) + 1, sizeof *all);
    if (r < 0 || !all) {
        log_errno(r ?: -ENOMEM, "cannot load the stored sessions");
        return;
    }

    for (char **name = names; name && *name; name++)
        n += load_one(&(Loading){registry, saver->loader, is_late, saver->loader_data}, *name,
                      &all[n]);
    qsort(all, n, sizeof *all, oldest_first);
    for (size_t i = 0; i < n; i++)
        await_client(&all[i]);
    task_run_this_turn(&saver->write);
    if (n > 0)
        log_info("stored sessions are back: %zu", n);
}

void session_registry_load(SessionRegistry *registry, const SessionLoader *loader, void *userdata) {
    registry->saver.loader = loader;
    registry->saver.loader_data = userdata;
    session_registry_load_records(registry, false);
}
