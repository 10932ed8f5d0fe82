#include "pool/daemon/session-commands.h"

#include "pool/daemon/pool-daemon.h"
#include "pool/service/pool-session.h"
#include "session/session-page.h"

/* NULL after the last of the page. */
static PoolSession *next_wanted(Services *services, SessionPage *page) {
    for (PoolSession *s; (s = services_session_after(services, page->after));) {
        PageVerdict verdict =
            session_page_look_at(page, pool_session_http(s), pool_session_serial(s));

        if (verdict != PAGE_SKIPS_IT)
            return verdict == PAGE_WANTS_IT ? s : NULL;
    }
    return NULL;
}

const char *sessions_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call) {
    Services *services = ((PoolDaemon *)daemon)->services;
    json_object *processes = json_add_array(reply, "processes");
    SessionPage page = session_page_begin(request, reply);

    json_add_array(reply, "sessions");
    for (Service *service = NULL; page.after == 0 && (service = services_next(services, service));)
        service_describe_processes(service, processes);
    for (PoolSession *s; (s = next_wanted(services, &page));)
        session_page_describe(&page, pool_session_http(s), pool_session_server(s)->config.name,
                              pool_session_pid(s));
    return NULL;
}

const char *kill_command(void *daemon, json_object *request, json_object *reply,
                         ControlCall *call) {
    SessionPage page = session_page_begin(request, reply);
    const char *mistake = session_page_check_kill(&page);

    for (PoolSession *s; !mistake && (s = next_wanted(((PoolDaemon *)daemon)->services, &page));)
        pool_session_end(s, session_page_count_kill(&page, pool_session_http(s)));
    return mistake;
}
