#include "pool/daemon/session-commands.h"

#include "lib/base/process-tree.h"
#include "lib/base/text.h"
#include "lib/config/data-layout.h"
#include "lib/session/session-page.h"
#include "pool/daemon/pool-daemon.h"
#include "pool/process/server-dirs.h"
#include "pool/service/kill.h"
#include "pool/service/pool-session.h"

/* Returns NULL after the last session of the page. */
static PoolSession *next_wanted(Services *services, SessionPage *page) {
    for (PoolSession *s; (s = services_session_after(services, page->after));) {
        PageVerdict verdict =
            session_page_look_at(page, pool_session_http(s), pool_session_serial(s));

        if (verdict != PAGE_SKIPS_IT)
            return verdict == PAGE_WANTS_IT ? s : NULL;
    }
    return NULL;
}

static int64_t count_processes(const Services *services) {
    int64_t n = 0;

    for (Service *s = NULL; (s = services_next(services, s));)
        for (Process *p = NULL; (p = server_processes_next(service_processes(s), p));)
            n += !process_is_stopping(p);
    return n;
}

const char *sessions_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call) {
    Services *services = ((PoolDaemon *)daemon)->services;
    json_object *processes = jtree_add_array(reply, "processes");
    SessionPage page = session_page_begin(request, reply);
    bool is_detailed = jtree_get_bool(request, "detailed");
    AUTO_BUFFER Buffer table = {0};

    jtree_add_array(reply, "sessions");
    if (is_detailed && page.after == 0 && count_processes(services) > 0)
        process_table_read(&table);
    for (Service *service = NULL; page.after == 0 && (service = services_next(services, service));)
        service_describe_processes(service, is_detailed ? &table : NULL, processes);
    for (PoolSession *s; (s = next_wanted(services, &page));) {
        json_object *out = session_page_describe(
            &page, pool_session_http(s), pool_session_server(s)->config.name, pool_session_pid(s));

        if (is_detailed)
            pool_session_describe_work(s, out);
    }
    return NULL;
}

/* "removed" is the time of this removal, and "since" that of the previous one of that name. */
static const char *set_dirs_aside(PoolDaemon *d, json_object *request, json_object *reply) {
    Decimal digits;
    int64_t since = jtree_get_int(request, "since");
    const char *user = jtree_get_string(request, "user");
    Digest person = data_person(slice_of(user),
                                since > 0 ? decimal_format(&digits, (uint64_t)since) : SLICE_NONE);
    int r = server_dirs_set_aside(&d->pool, user, &person, jtree_get_int(request, "removed"),
                                  jtree_add_array(reply, "folders"));

    /* The user's last calls must be counted before their usage is set aside. */
    recorder_flush(&d->pool.recorder);
    return r < 0 ? strerror(-r) : NULL;
}

static const char *kill_process(PoolDaemon *d, json_object *request, json_object *reply) {
    Service *service = services_find(d->services, jtree_get_bytes(request, "server"));

    jtree_put_int(reply, "processes",
                  service && service_stop_process(service, (pid_t)jtree_get_int(request, "pid")));
    return NULL;
}

const char *kill_command(void *daemon, json_object *request, json_object *reply,
                         ControlCall *call) {
    SessionPage page = session_page_begin(request, reply);
    const char *mistake = session_page_check_kill(&page);
    PoolDaemon *d = daemon;

    if (jtree_get_int(request, "pid") > 0)
        return kill_process(d, request, reply);
    if (mistake)
        return mistake;

    int64_t before = count_processes(d->services);
    for (PoolSession *s; (s = next_wanted(d->services, &page));)
        pool_session_kill(s, session_page_count_kill(&page, pool_session_http(s)));

    bool is_last_of_user = page.user.size > 0 && jtree_get_int(reply, "next") == 0;
    for (Service *s = NULL; is_last_of_user && (s = services_next(d->services, s));)
        service_stop_processes_of(s, page.user, page.removed.data,
                                  &(CloseReason){.message = KILLED});
    jtree_put_int(reply, "processes", before - count_processes(d->services));
    return is_last_of_user && jtree_get_int(request, "removed") > 0
               ? set_dirs_aside(d, request, reply)
               : NULL;
}
