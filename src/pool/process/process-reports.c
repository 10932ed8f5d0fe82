/* The lifeline: the reports from a process's keeper, and the new keys that are sent to it. */
#include <stdio.h>

#include "lib/base/descriptors.h"
#include "lib/base/path.h"
#include "lib/base/spawn.h"
#include "lib/base/strv.h"
#include "lib/config/variant-config.h"
#include "pool/core/secrets.h"
#include "pool/process/process-private.h"
#include "pool/process/sandbox-orders.h"

static void fail_exec(Process *p, const KeeperReport *report) {
    const ServerConfig *config = &process_server(p)->config;
    const char *search = strv_env_get(config->env, SLICE("PATH"));
    AUTO_BUFFER Buffer cause = {0}, detail = {0};

    if (report->event == KEEPER_BAD_SANDBOX) {
        stderr_log_drain(&p->errors);
        buffer_printf(&cause,
                      "its sandbox cannot be built; see the log, or 'mcp-relay check --probe'");
    } else if (report->event == KEEPER_BAD_DIR) {
        buffer_printf(&cause, "its cwd: %s", strerror(report->value));
        buffer_printf(&detail, " (%s)", config->cwd);
    } else if (report->event == KEEPER_BAD_TMP) {
        buffer_printf(&cause, "its ${process.tmp}: %s", strerror(report->value));
    } else {
        const char *command = process_package(p) ? p->package.command : config->argv[0];

        buffer_printf(&cause, "its command %s: %s", basename(command), strerror(report->value));
        buffer_printf(&detail, " (command \"%s\", PATH=%s)", command,
                      search ? search : PATH_DEFAULT);
    }
    process_fail_start(p, FAULT_EXEC, buffer_string(&cause), buffer_string(&detail));
}

static void note_start(Process *p, pid_t pid) {
    p->pid = p->errors.pid = pid;
    p->executed = clock_now();
    /* Stderr is read only from now on, so that every line can be logged with the pid. */
    channel_pause(&p->errors.channel, false);
    server_log(process_server(p), LOG_INFO, "[%d] started%s", (int)p->pid,
               p->is_spare ? " as a spare" : "");
    if (p->ops->executed)
        p->ops->executed(p->owner);
}

static void take_report(Process *p, const KeeperReport *report) {
    char event[80];
    ExitText text;

    if (report->event == KEEPER_STARTED) {
        note_start(p, report->value);
    } else if (report->event == KEEPER_FROZEN) {
        p->is_frozen = p->pauses & PAUSE_FOR_SNAPSHOT;
    } else if (report->event == KEEPER_EXITED) {
        process_drain_output(p);
        process_lost(p, LOG_WARNING, exit_describe(report->value, &text));
    } else if (report->event == KEEPER_OVER_MEMORY) {
        snprintf(event, sizeof event, "was killed for using more than %g MiB (memoryMax)",
                 (double)process_server(p)->config.memory_max / MIB);
        process_drain_output(p);
        process_lost_with(p, LOG_WARNING, event, false);
    } else if (report->event == KEEPER_LOST_NETWORK) {
        process_drain_output(p);
        process_lost_with(p, LOG_ERR, "has lost its sandbox's network", false);
    } else
        fail_exec(p, report);
}

/* A refusal is added to the stderr tail, since it may be why the server does not start. */
static void take_host_report(Process *p, HostReport *report) {
    Server *server = process_server(p);
    Variant own;

    variant_find(&server->config, p->tenant.env, &own);
    report->name[sizeof report->name - 1] = report->cause[sizeof report->cause - 1] = '\0';
    if (report->verdict >= HOST_VERDICTS)
        return;

    const char *line =
        host_log_note(&server->hosts, report, own.sandbox.network, own.sandbox.hosts);
    if (line)
        log_about(&server->output, LOG_WARNING | LOG_FOREIGN, "[%d]: sandbox: %s", (int)p->pid,
                  line);
    if (report->verdict != HOST_ALLOWED && server->hosts.last_refusal &&
        !strstr(buffer_string(&p->errors.tail), server->hosts.last_refusal))
        stderr_log_keep(&p->errors, slice_of(server->hosts.last_refusal));
}

void process_on_lifeline(Channel *c, Slice bytes) {
    Process *p = CONTAINER_OF(c, Process, lifeline);
    /* A copy, since reading another channel overwrites the bytes. */
    AUTO_BUFFER Buffer all = p->unread_reports;
    KeeperReport report;
    HostReport host;

    p->unread_reports = (Buffer){0};
    buffer_append(&all, bytes);

    Slice rest = buffer_slice(&all);
    while (p->state != PROCESS_STOPPING && keeper_report_take(&rest, &report, &host))
        if (report.event == KEEPER_HOST)
            take_host_report(p, &host);
        else
            take_report(p, &report);
    if (rest.size > 0)
        buffer_append(&p->unread_reports, rest);
}

void process_renew_keys(Process *p, char *const *own_env) {
    const ServerConfig *config = &process_server(p)->config;
    int r = 0;

    for (char *const *value = own_env; r == 0 && value && *value; value++)
        r = strv_env_put(&p->tenant.env, *value);
    /*
     * A queued process gets the keys when it starts. One that was started with other rules would
     * send them to the wrong hosts.
     */
    if (r == 0 && (!config->sandbox.secrets || !channel_is_open(&p->lifeline) ||
                   !strv_equal(p->secret_rules, config->sandbox.secrets)))
        return;

    /* On failure, closing the lifeline stops the process, so it cannot keep using the old keys. */
    r = r ?: secrets_add_to_mask(&p->mask, config, p->tenant.env);

    AUTO_CLOSE int file = r ?: sandbox_store_keys(config, p->tenant.env);
    if (file < 0 ||
        descriptors_send(p->lifeline.watch.fd, (Slice){&(char){KEEPER_NEW_KEYS}, 1}, &file, 1) < 0)
        channel_close(&p->lifeline);
}
