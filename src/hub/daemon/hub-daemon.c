#include "hub/daemon/hub-daemon.h"

#include <errno.h>

#include "hub/serve/hub.h"
#include "hub/views/view-sync.h"
#include "lib/base/clock.h"
#include "lib/base/daemon.h"
#include "lib/base/listener.h"
#include "lib/control/control.h"
#include "lib/link/restart.h"

/* How long startup, and so the front, waits for a pool's hello. Late pools join afterwards. */
#define START_TIME SECOND

/* For that, and to read the stored sessions. */
#define LOAD_TIME (10 * SECOND)

#define STOP_TIME (10 * SECOND)
#define LAST_MESSAGES_TIME (2 * SECOND)
#define STOP_STEP (10 * MSEC)

typedef struct HubDaemon {
    Hub hub;
    FrontLinks fronts;
    Restart restart;
    Listener *listener;
    bool is_serving; /* the pools' hellos are in or overdue, and stored sessions are loaded */
    Alarm start;
    bool has_stopped;
    usec_t stop_deadline;
    Alarm stop_step;
} HubDaemon;

static void on_start(Alarm *alarm) {
    HubDaemon *d = CONTAINER_OF(alarm, HubDaemon, start);

    d->is_serving = true;
    hub_load_sessions(&d->hub);
    front_links_send_hello(&d->fronts);
}

static void on_members_changed(Hub *hub) {
    HubDaemon *d = CONTAINER_OF(hub, HubDaemon, hub);

    if (!d->is_serving && !hub->stopping &&
        !member_table_is_incomplete(&hub->member_table, START_TIME))
        alarm_set(&d->start, 0);
}

/* First lets the calls in flight finish, and then lets clients read their last messages. */
static void on_stop_step(Alarm *alarm) {
    HubDaemon *d = CONTAINER_OF(alarm, HubDaemon, stop_step);
    bool is_late = clock_now() >= d->stop_deadline;

    if (!d->has_stopped && (list_empty(&d->fronts.calls) || is_late)) {
        hub_stop(&d->hub);
        d->has_stopped = true;
        d->stop_deadline = clock_now() + LAST_MESSAGES_TIME;
    } else if (d->has_stopped &&
               (is_late || (!front_links_have_output(&d->fronts) && d->hub.leftovers.total == 0)))
        loop_exit(0);
    alarm_set(alarm, STOP_STEP);
}

static void stop(HubDaemon *d, usec_t time_for_calls) {
    if (d->hub.stopping)
        return;
    restart_note_stop(&d->restart);
    d->hub.stopping = d->hub.member_table.links.stopping = true;
    d->stop_deadline = clock_now() + time_for_calls;
    daemon_report_stopping();
    listener_free(&d->listener);
    alarm_cancel(&d->start);
    alarm_set(&d->stop_step, 0);
}

static int on_stop_signal(sd_event_source *source, const struct signalfd_siginfo *info,
                          void *daemon) {
    stop(daemon, STOP_TIME);
    return 0;
}

static void on_restart(Restart *restart) {
    stop(CONTAINER_OF(restart, HubDaemon, restart), 0);
}

static const char *command_restart(void *daemon, json_object *request, json_object *reply,
                                   ControlCall *call) {
    HubDaemon *d = daemon;

    if (!d->hub.stopping)
        restart_begin(&d->restart, request);
    return NULL;
}

static const char *serve_page(HubDaemon *d, SessionPage *page, bool ends_them) {
    if (d->is_serving)
        hub_serve_page(&d->hub, page, ends_them);
    else
        jtree_put_bool(page->reply, "again", true);
    return NULL;
}

static const char *command_sessions(void *daemon, json_object *request, json_object *reply,
                                    ControlCall *call) {
    SessionPage page = session_page_begin(request, reply);

    jtree_add_array(reply, "sessions");
    return serve_page(daemon, &page, false);
}

static const char *command_kill(void *daemon, json_object *request, json_object *reply,
                                ControlCall *call) {
    SessionPage page = session_page_begin(request, reply);

    return session_page_check_kill(&page) ?: serve_page(daemon, &page, true);
}

static const char *command_switched(void *daemon, json_object *request, json_object *reply,
                                    ControlCall *call) {
    views_note_switches(&((HubDaemon *)daemon)->hub.views, jtree_get_bytes(request, "user"));
    return NULL;
}

/* The subset of a pool's status that 'mcp-relay drain' reads. Members' pools count the calls. */
static const char *command_status(void *daemon, json_object *request, json_object *reply,
                                  ControlCall *call) {
    const HubDaemon *d = daemon;

    jtree_put_bool(reply, "again", !d->is_serving);
    jtree_put_bool(reply, "draining", d->hub.shared.draining);
    jtree_put_int(jtree_add_object(jtree_add_array(reply, "servers"), NULL), "sessions",
                  (int64_t)session_registry_count(d->hub.registry));
    return NULL;
}

static void on_accepted(int fd, SocketRole role, void *daemon) {
    static const ControlCommand commands[] = {{"status", FOR_OBSERVER, command_status},
                                              {"sessions", FOR_PORTAL, command_sessions},
                                              {"kill", FOR_PORTAL, command_kill},
                                              {"switched", FOR_PORTAL, command_switched},
                                              {"restart", FOR_ADMINISTRATOR, command_restart},
                                              {0}};

    if (role == SOCKET_SERVICE)
        front_links_accept(&((HubDaemon *)daemon)->fronts, fd);
    else
        control_accept(fd, role, commands, daemon);
}

static void serve(void *daemon, Exchange *x, const LinkOpen *open, const Envelope *body) {
    hub_dispatch(&((HubDaemon *)daemon)->hub, x, open, body);
}

/* The catalog is empty, since the front knows the hubs from its own settings. */
static usec_t write_catalog(void *daemon, Buffer *out) {
    if (((HubDaemon *)daemon)->is_serving)
        catalog_write(out, &(Catalog){0});
    return LOAD_TIME;
}

static int on_hello(void *daemon, Slice text) {
    AUTO_JTREE json_object *hello = jtree_parse(text);
    json_object *hubs = jtree_member(hello, "hubs", json_type_array);

    return hubs ? hub_configure(&((HubDaemon *)daemon)->hub, hubs) : -EBADMSG;
}

static void on_progress(void *daemon) {
}

static void describe(Buffer *line, void *daemon) {
    const Hub *hub = &((HubDaemon *)daemon)->hub;
    size_t n_calls = 0;

    LIST_FOREACH(CallInFlight, call, &hub->fronts->calls, node)
        n_calls++;
    buffer_printf(line, "Sessions: %zu, calls in flight: %zu",
                  session_registry_count(hub->registry), n_calls);
}

static void hub_daemon_clear(HubDaemon *d) {
    listener_free(&d->listener);
    front_links_close(&d->fronts);
    control_close_all();
    hub_clear(&d->hub);
    restart_clear(&d->restart);
    alarm_clear(&d->start);
    alarm_clear(&d->stop_step);
    loop_close();
}

int hub_run(const char *pool_dir, const char *state, const char *telemetry) {
    static const FrontLinkOps ops = {serve, write_catalog, on_progress, on_hello};
    CLEANUP(hub_daemon_clear) HubDaemon d = {0};
    int r;

    front_links_init(&d.fronts, &d.hub.shared, &ops, &d);
    if (daemon_open(on_stop_signal, &d) < 0)
        return EXIT_FAILURE;
    if ((r = hub_init(&d.hub, pool_dir, state, telemetry)) < 0 ||
        (r = restart_init(&d.restart, &d.fronts, on_restart)) < 0 ||
        (r = alarm_init(&d.start, on_start)) < 0 ||
        (r = alarm_init(&d.stop_step, on_stop_step)) < 0)
        log_errno(r, "cannot set up the hub");
    if (r < 0 || listener_new(on_accepted, &d, &d.listener) < 0)
        return EXIT_FAILURE;

    d.hub.fronts = &d.fronts;
    d.hub.members_changed = on_members_changed;
    pool_links_refresh(&d.hub.member_table.links);
    alarm_set(&d.start,
              member_table_is_incomplete(&d.hub.member_table, START_TIME) ? START_TIME : 0);
    return daemon_run(describe, &d);
}
