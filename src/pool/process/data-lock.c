/*
 * Only one process at a time may use a user's ${user.data}, or their layer once it holds files. No
 * process may start on a directory that is being backed up.
 */
#include "lib/base/clock.h"
#include "lib/config/data-layout.h"
#include "pool/process/process-private.h"

#define RETRY_INTERVAL (50 * MSEC)

static bool has_same_data(const Process *a, const Process *b) {
    if (!process_server(a)->config.uses_user_data)
        return !b->tenant.is_trial && digest_equal(&a->tenant.person, &b->tenant.person);
    return a->has_trial_dirs == b->has_trial_dirs &&
           (a->has_trial_dirs || digest_equal(&a->tenant.person, &b->tenant.person));
}

/* Also searches removed entries and probe entries that have the same name. */
static Process *find_rival(const Process *p, bool (*counts)(const Process *other)) {
    LIST_FOREACH(ServerProcesses, server, &p->processes->launcher->servers, node) {
        if (strcmp(server->server->config.name, process_server(p)->config.name) != 0)
            continue;
        LIST_FOREACH(Process, other, &server->all, server_node)
            if (other != p && has_same_data(p, other) && counts(other))
                return other;
    }
    return NULL;
}

static bool is_launched(const Process *p) {
    return p->state != PROCESS_QUEUED;
}

static bool may_give_way(const Process *p) {
    return p->state == PROCESS_STARTING
               ? p->is_spare
               : p->state == PROCESS_RUNNING && !p->has_work && list_linked(&p->launcher_node);
}

static bool is_not_stopping(const Process *p) {
    return p->state != PROCESS_STOPPING;
}

bool data_lock_is_in_use(const ServerProcesses *all, const Digest *person) {
    Process newcomer = {.processes = (ServerProcesses *)all, .tenant.person = *person};

    return find_rival(&newcomer, is_launched);
}

bool process_is_alone(const Process *p) {
    return !find_rival(p, is_not_stopping);
}

bool process_is_in_snapshot(const Process *p) {
    const Snapshot *snapshot = &process_server(p)->pool->snapshot;
    const ServerConfig *config = &process_server(p)->config;
    AUTO_BUFFER Buffer name = {0};
    DigestText id;

    if (!snapshot->is_active || config->origin)
        return false;
    if (!snapshot->server)
        return !config->sandbox.is_on;
    data_write_name(&name, config->name);
    if (!slice_is(buffer_slice(&name), snapshot->server))
        return false;
    return snapshot->person ? slice_is(data_name_person(&p->tenant.person, &id), snapshot->person)
                            : config->uses_server_data || digest_is_zero(&p->tenant.person);
}

bool data_lock_is_free_for(Process *p, usec_t now) {
    const Server *server = process_server(p);
    const ServerConfig *config = &server->config;

    /* Without authentication, a trial uses the single user's directories unless they are busy. */
    p->has_trial_dirs |=
        p->tenant.is_trial && (config->has_auth || process_is_candidate(p) ||
                               (config->uses_user_data && find_rival(p, is_launched)));

    bool may_be_held =
        config->uses_user_data || (server_config_is_installed(config) && !p->tenant.is_trial);
    bool is_held = may_be_held && find_rival(p, is_launched) &&
                   server_keeps_files_of(server, &p->tenant.person);
    if (!is_held && !process_is_in_snapshot(p))
        return true;

    Process *idle = is_held && !p->tenant.is_trial ? find_rival(p, may_give_way) : NULL;
    alarm_set(&p->processes->launcher->retry, RETRY_INTERVAL);
    if (idle)
        process_end(idle, &(CloseReason){.message = "Connection closed: the server's process was "
                                                    "idle, and another needs its user's data",
                                         .evicted = true,
                                         .is_eviction_for_data = true});
    else if (is_held && config->start_timeout > 0 && now - p->since > config->start_timeout)
        process_end(p, &(CloseReason){.message =
                                          "Unavailable: another process of this server is still "
                                          "at work on this user's data",
                                      .at_limit = true});
    return false;
}

bool server_keeps_files_of(const Server *server, const Digest *person) {
    return server->config.uses_user_data || layers_hold_files(server, person);
}
