/* One user's ${user.data} has one process at a time, and a folder that is being backed up has none.
 */
#include "base/clock.h"
#include "config/data-layout.h"
#include "pool/process/process-private.h"

#define RETRY_INTERVAL (50 * MSEC)

static bool has_same_data(const Process *a, const Process *b) {
    return a->has_trial_folders == b->has_trial_folders &&
           (a->has_trial_folders || digest_equal(&a->tenant.person, &b->tenant.person));
}

/* It may be of an entry that has been removed, or made for a probe, under the same name. */
static Process *find_holder(const Process *p) {
    LIST_FOREACH(ServerProcesses, server, &p->processes->launcher->servers, node) {
        if (strcmp(server->server->config.name, process_server(p)->config.name) != 0)
            continue;
        LIST_FOREACH(Process, other, &server->all, server_node)
            if (other->state != PROCESS_QUEUED && has_same_data(p, other))
                return other;
    }
    return NULL;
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
    const ServerConfig *config = &process_server(p)->config;

    /* With no login, a trial sees what the one user would, unless that user is at work. */
    p->has_trial_folders |=
        p->tenant.is_trial && (config->has_login || (config->uses_user_data && find_holder(p)));

    Process *holder = config->uses_user_data ? find_holder(p) : NULL;
    if (!holder && !process_is_in_snapshot(p))
        return true;

    alarm_set(&p->processes->launcher->retry, RETRY_INTERVAL);
    if (holder && holder->state == PROCESS_RUNNING && !holder->has_work && !p->tenant.is_trial &&
        list_linked(&holder->launcher_node))
        process_end(holder, &(Ending){.message = "Connection closed: the server's process was "
                                                 "idle, and another needs its user's data",
                                      .evicted = true});
    else if (holder && config->start_timeout > 0 && now - p->since > config->start_timeout)
        process_end(p, &(Ending){.message = "Unavailable: another process of this server is still "
                                            "at work on this user's data",
                                 .at_limit = true});
    return false;
}
