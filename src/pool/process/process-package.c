/* The installed package that a process runs, and its layer on top of that package. */
#include <stdio.h>

#include "pool/process/process-private.h"

bool process_has_package(Process *p, usec_t now) {
    const Server *server = process_server(p);
    const PackageState *package = &server->package;
    char text[sizeof package->failure + 200];

    /* If the pool has no directories, the launch goes ahead and fails for that reason. */
    if (!server_config_is_installed(&server->config) || package->is_ready ||
        process_is_candidate(p) || !server->pool->dirs.data || !server->pool->dirs.cache)
        return true;
    if (*package->failure && !p->tenant.is_trial && package->wanted)
        package->wanted(package->owner);
    if (*package->failure) {
        process_end(p, &(CloseReason){.message = package->failure,
                                      .crashed = true,
                                      .failed_start = true,
                                      .has_not_run = true});
    } else if (server->config.start_timeout > 0 && now - p->since > server->config.start_timeout) {
        snprintf(text, sizeof text, "Unavailable: server \"%s\" is still being installed",
                 server->config.name);
        process_end(p, &(CloseReason){.message = text, .at_limit = true});
    } else if (!p->processes->launcher->retry.set)
        alarm_set(&p->processes->launcher->retry, SECOND);
    return false;
}

/* A trial gets a scratch layer, so that what it writes belongs to no user. */
int process_take_package(Process *p, LayerUse *use) {
    const Server *server = process_server(p);

    if (!server_config_is_installed(&server->config))
        return 0;
    p->package = process_is_candidate(p) ? p->tenant.candidate : server->package.current;
    use->access = PACKAGE_SCRATCH_LAYER;
    if (p->tenant.is_trial)
        return 0;
    return layer_open(&p->processes->launcher->layers, server,
                      p->is_spare && spares_have_own_dirs(&server->config) ? NULL
                                                                           : &p->tenant.person,
                      &p->package, &p->layer, use);
}

const Package *process_package(const Process *p) {
    return *p->package.id.text ? &p->package : NULL;
}

void process_settle_layer(Process *p, bool is_writer) {
    if (!p->layer || process_server(p)->config.revive == REVIVE_NEVER ||
        !layer_check_first_file(p->layer))
        return;
    LIST_FOREACH(Process, other, &p->processes->all, server_node)
        other->is_stale |= other->layer == p->layer && (other != p || !is_writer);
}

bool process_is_stale(const Process *p) {
    return p->is_stale;
}

const Layer *process_layer(const Process *p) {
    return p->layer;
}

bool process_lacks_files(const Process *p) {
    return p->layer && !layer_holds_files(p->layer);
}
