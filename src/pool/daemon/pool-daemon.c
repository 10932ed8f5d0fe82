#include "pool/daemon/pool-daemon.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "lib/base/daemon.h"
#include "lib/base/path.h"
#include "lib/base/secret.h"
#include "lib/base/strv.h"
#include "lib/contract/keeper.h"
#include "pool/admission/dispatch.h"
#include "pool/daemon/commands.h"
#include "pool/daemon/configure.h"
#include "pool/daemon/portal-commands.h"
#include "pool/daemon/snapshot.h"
#include "pool/service/approval-wait.h"
#include "pool/stages/stages.h"
#include "pool/store/result-parts.h"

#define LIST_CACHE_DIR "answers"

#define CONFIG_TIMEOUT (10 * SECOND)
#define LAST_MESSAGES_TIME (5 * SECOND)

static void exit_if_done(void *daemon) {
    const PoolDaemon *d = daemon;
    siginfo_t info;

    if (!d->pool.stopping || (d->stop_deadline.set && (front_links_have_output(&d->fronts) ||
                                                       d->pool.orphaned_output.total > 0)))
        return;
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0)
        loop_exit(0);
}

static void on_stop_deadline(Alarm *alarm) {
    exit_if_done(CONTAINER_OF(alarm, PoolDaemon, stop_deadline));
}

static int on_child(sd_event_source *source, const struct signalfd_siginfo *info, void *daemon) {
    PoolDaemon *d = daemon;

    launcher_reap(d->launcher);
    services_collect(d->services);
    exit_if_done(d);
    return 0;
}

static void stop(PoolDaemon *d, const char *cause) {
    if (d->pool.stopping)
        return;
    d->pool.stopping = true;
    session_registry_stop(d->sessions);
    alarm_set(&d->stop_deadline, LAST_MESSAGES_TIME);
    restart_note_stop(&d->restart);
    daemon_report_stopping();
    listener_free(&d->listener);
    installations_free(&d->installations);
    for (Service *s = NULL; (s = services_next(d->services, s));)
        service_stop(s, cause);
    exit_if_done(d);
}

static int on_stop_signal(sd_event_source *source, const struct signalfd_siginfo *info,
                          void *daemon) {
    stop(daemon, "Connection closed: " RELAY_STOPPING);
    return 0;
}

/* Whoever has started this pool then starts the next one. */
static void on_restart(Restart *restart) {
    stop(CONTAINER_OF(restart, PoolDaemon, restart),
         "Connection closed: the server's pool is restarting");
}

static void on_accepted(int fd, SocketRole role, void *daemon) {
    if (role == SOCKET_SERVICE)
        front_links_accept(&((PoolDaemon *)daemon)->fronts, fd);
    else
        control_accept(fd, role, pool_commands, daemon);
}

static void serve(void *daemon, Exchange *x, const LinkOpen *open, const Envelope *body) {
    PoolDaemon *d = daemon;

    dispatch(&d->pool, d->services, x, open, body);
}

static usec_t write_catalog(void *daemon, Buffer *out) {
    const PoolDaemon *d = daemon;
    AUTO_BUFFER Buffer entries = {0};

    if (!d->configured)
        return d->expect_files_until - MIN(clock_now(), d->expect_files_until);
    /* Until the portal has sent the credentials, users would be told that they have none. */
    if (d->credential_sync.first.set)
        return FIRST_SYNC_TIMEOUT + SECOND;
    for (Service *s = NULL; (s = services_next(d->services, s));) {
        const Server *server = service_server(s);
        CatalogEntry entry = {.name = server->config.name,
                              .headers = server->config.access.header_env,
                              .any_json = server_is_broadcast(server),
                              .stateless = server->config.stateless,
                              .json_only = server->config.json_only,
                              .is_remote = server->config.origin,
                              .prefix = server->config.prefix ?: server->config.name,
                              .allow = server->config.access.allow,
                              .only_allowed = server->config.access.only_allowed,
                              .is_by_user = server->config.scope == SCOPE_USER,
                              .cuts_results = server->config.max_result_size > 0,
                              .keeps_no_state =
                                  server->is_stateless || server->config.revive == REVIVE_SILENTLY,
                              .session_timeout = server->config.session_timeout,
                              .reconnect_timeout = server->config.reconnect_timeout};

        memcpy(entry.paths, server->config.paths, sizeof entry.paths);
        if (!server->unlisted)
            buffer_append(&entries, (Slice){(char *)&entry, sizeof entry});
    }

    Catalog catalog = {(CatalogEntry *)entries.data,
                       .n_entries = entries.size / sizeof(CatalogEntry)};
    memcpy(catalog.via, d->pool.via, sizeof d->pool.via);
    catalog_write(out, &catalog);
    out->failed |= entries.failed;
    return 0;
}

static void describe(Buffer *line, void *daemon) {
    const PoolDaemon *d = daemon;
    const Slots *slots = launcher_slots(d->launcher);
    unsigned n_servers = 0, n_failing = 0;

    for (Service *s = NULL; (s = services_next(d->services, s));)
        if (!service_server(s)->unlisted) {
            n_servers++;
            n_failing += health_is_failing(&service_server(s)->health);
        }
    if (d->configured)
        buffer_printf(line, "Servers: %u (%u failing), processes: %d of %d, sessions: %zu",
                      n_servers, n_failing, slots->load.used, slots->max,
                      session_registry_count(d->sessions));
    else
        buffer_printf(line, "Not serving: " POOL_UNCONFIGURED);
}

/* Takes ownership of `keeper_path`. */
static int set_up(PoolDaemon *d, char *keeper_path, PoolConfig *config) {
    const char *state_dir = d->paths.state;
    AUTO_FREE char *list_cache = state_dir ? path_join(state_dir, LIST_CACHE_DIR) : NULL;
    Pool *pool = &d->pool;
    int r = launcher_new(keeper_path, &d->launcher);

    /* Servers run as our user. This keeps them out of our memory, and so out of each other's. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return -errno;
    /* SIGURG is the unit's KillSignal=. */
    if (r < 0 || (r = loop_on_signal(SIGCHLD, on_child, d)) < 0 ||
        (r = loop_on_signal(SIGURG, on_stop_signal, d)) < 0 ||
        (r = alarm_init(&d->stop_deadline, on_stop_deadline)) < 0 ||
        (r = restart_init(&d->restart, &d->fronts, on_restart)) < 0 ||
        (r = accounts_init(&pool->accounts, NULL)) < 0 ||
        (r = recorder_init(&pool->recorder, d->paths.telemetry)) < 0 ||
        (r = approval_waits_new(pool, stages_release, &pool->approval_waits)) < 0 ||
        (r = result_parts_new(&pool->result_parts)) < 0 || (r = credential_sync_init(d)) < 0 ||
        (r = snapshots_init(d)) < 0 || (r = list_cache_new(list_cache, &d->list_cache)) < 0 ||
        (r = session_registry_new(&pool->shared, &pool->orphaned_output, state_dir, &d->sessions)) <
            0)
        return r;
    if (!(d->services =
              services_new(pool, d->launcher, d->sessions, d->list_cache, &d->pins, &stage_ops)) ||
        !(d->installations = installations_new(pool, d->launcher, d->services)))
        return -ENOMEM;
    d->expect_files_until = config ? 0 : clock_now() + CONFIG_TIMEOUT;
    return config ? pool_configure(d, config) : 0;
}

static void pool_daemon_clear(PoolDaemon *d) {
    listener_free(&d->listener);
    front_links_close(&d->fronts);
    snapshots_clear(d);
    control_close_all();
    installations_free(&d->installations);
    services_free(&d->services);
    session_registry_free(&d->sessions);
    list_cache_free(&d->list_cache);
    pin_store_clear(&d->pins);
    strv_clear(&d->refused_entries);
    credential_sync_clear(&d->credential_sync);
    launcher_free(&d->launcher);
    accounts_clear(&d->pool.accounts);
    approval_waits_free(&d->pool.approval_waits);
    result_parts_free(&d->pool.result_parts);
    recorder_clear(&d->pool.recorder);
    restart_clear(&d->restart);
    alarm_clear(&d->stop_deadline);
    loop_close();
}

int pool_run(const PoolOptions *options, const PoolPaths *paths, PoolConfig *config) {
    static const FrontLinkOps ops = {serve, write_catalog, .progressed = exit_if_done};
    CLEANUP(pool_daemon_clear)
    PoolDaemon d = {.pool = {.name = options->name, .shared.max_message_size = 32 * MIB},
                    .options = options,
                    .paths = *paths};
    AUTO_FREE char *keeper_path = NULL;

    Secret via = secret_make();

    memcpy(d.pool.via, via.text, sizeof d.pool.via - 1);
    front_links_init(&d.fronts, &d.pool.shared, &ops, &d);
    backlog_init(&d.pool.orphaned_output, NULL);
    d.pool.fronts = &d.fronts;
    d.pool.dirs = paths->dirs;
    d.pool.state_dir = paths->state;
    d.pool.is_installed = !config && !paths->is_for_probes;
    d.pool.allows_sandboxes = paths->allows_sandboxes;
    pin_store_init(&d.pins);
    if (path_find_program(KEEPER_PROGRAM, &keeper_path) < 0 || daemon_open(on_stop_signal, &d) < 0)
        return EXIT_FAILURE;

    int r = set_up(&d, TAKE_PTR(keeper_path), config);
    if (r < 0)
        log_errno(r, "cannot set up the pool");
    if (r < 0 || listener_new(on_accepted, &d, &d.listener) < 0)
        return EXIT_FAILURE;
    return daemon_run(describe, &d);
}
