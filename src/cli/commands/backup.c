/* mcp-relay backup, and mcp-relay restore. */
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#include "cli/commands/check.h"
#include "cli/commands/upgrade.h"
#include "cli/common/commands.h"
#include "cli/common/instance.h"
#include "cli/common/records.h"
#include "cli/common/relay-config.h"
#include "cli/common/subprocess.h"
#include "cli/common/text-table.h"
#include "cli/common/units.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/contract/backup.h"
#include "lib/json/timestamp.h"

static struct { bool revoke_tokens; } options;

/* Both are NULL for the service. */
typedef struct BackupPaths {
    char *state, *config;
} BackupPaths;

static void backup_paths_clear(BackupPaths *p) {
    free(p->state);
    free(p->config);
}

static bool take_given(const Arguments *a, BackupPaths *p) {
    if (!a->state) {
        log_error("--config goes with --state, as for the run");
        return false;
    }
    if ((p->state = path_resolve(a->state)) &&
        (!a->config || (p->config = path_resolve(a->config))))
        return true;
    log_errno(-errno, "cannot find %s", p->state ? a->config : a->state);
    return false;
}

static bool find_running(const Arguments *a, BackupPaths *p, Instance *instance) {
    if (!instance_find(a, instance))
        return false;
    if (instance->installed)
        return true;

    AUTO_JTREE json_object *run = instance_describe_run(instance);
    if (!run)
        return false;
    p->state = jtree_get_bytes(run, "state").data ? strdup(jtree_get_string(run, "state"))
                                                  : path_join(instance->runtime, "state");
    p->config =
        jtree_get_bytes(run, "config").data ? strdup(jtree_get_string(run, "config")) : NULL;
    return p->state;
}

static bool work(const char *action, const char *file, const BackupPaths *p, Buffer *output) {
    AUTO_FREE char *program = NULL;

    return path_find_program(BACKUP_PROGRAM, &program) == 0 &&
           subprocess_run_own(
               (char *[]){program, (char *)action, (char *)file, p->state, p->config, NULL},
               output);
}

static bool put_variable(const char *name, const char *value) {
    return (value ? setenv(name, value, true) : unsetenv(name)) == 0;
}

/*
 * Passes the PostgreSQL URL on in BACKUP_DATABASE. A run is asked for it, since it may have
 * environment variables that we lack. Fails on bad relay settings: the backup could miss the users.
 */
static bool name_database(const BackupPaths *p, const Instance *instance) {
    CLEANUP(relay_config_clear)
    RelayConfig relay = {.installed = !p->state};

    if (instance->runtime && !instance->installed) {
        AUTO_JTREE json_object *run = instance_describe_run(instance);

        return run && put_variable(BACKUP_DATABASE, jtree_get_bytes(run, "database").data);
    }
    relay_config_load_quietly(&relay, p->config ?: PKGSYSCONFDIR);
    if (relay.front_is_faulty)
        log_error("the relay's settings have an error, so there is no telling where its people are "
                  "stored; see 'mcp-relay check'");
    return !relay.front_is_faulty &&
           put_variable(BACKUP_DATABASE, jtree_get_bytes(relay.portal, "database").data);
}

static bool command_backup(const Arguments *a, json_object *out) {
    CLEANUP(backup_paths_clear) BackupPaths p = {0};

    CLEANUP(instance_clear) Instance instance = {0};

    if (!(a->config ? take_given(a, &p) : find_running(a, &p, &instance)))
        return false;
    if (a->config && (access(p.config, F_OK) < 0 || access(p.state, F_OK) < 0)) {
        log_errno(-errno, "%s", access(p.config, F_OK) < 0 ? a->config : a->state);
        return false;
    }
    if (a->config)
        instance.runtime = instance_find_run_with("state", p.state);
    if (instance.runtime)
        records_flush(&instance);
    if (!name_database(&p, &instance) || !put_variable(BACKUP_RUNTIME, instance.runtime) ||
        !work(BACKUP_SAVE, a->operands[0], &p, NULL))
        return false;
    jtree_put_text(out, "file", slice_of(a->operands[0]));
    if (!a->json)
        print_escaped("wrote %s, which holds secrets", a->operands[0]);
    return true;
}

/* `head` gets the archive's first member, which describes it. */
static bool restore_files(const Arguments *a, const BackupPaths *p, json_object **head) {
    const char *config = p->state ? p->config : PKGSYSCONFDIR;
    AUTO_BUFFER Buffer output = {0};

    return work(BACKUP_RESTORE, a->operands[0], p, &output) &&
           (*head = jtree_parse(buffer_slice(&output))) &&
           (!config || access(config, F_OK) < 0 ||
            upgrade_pool_files(config, jtree_get_string(*head, "version"))) &&
           (!options.revoke_tokens || work(BACKUP_REVOKE, a->operands[0], p, NULL));
}

static bool restore_service(const Arguments *a, json_object **head) {
    if (geteuid() != 0 || !path_is_dir(PKGSYSCONFDIR)) {
        log_error(
            "only root may restore the installed service; for a run, give --config and --state");
        return false;
    }
    /* Stopping the main unit does not wait for those that are part of it. */
    if (!work(BACKUP_CHECK, a->operands[0], &(BackupPaths){0}, NULL) ||
        !unit_control("stop", MAIN_UNIT) || !unit_control("stop", "mcp-relay-*"))
        return false;

    if (restore_files(a, &(BackupPaths){0}, head))
        return unit_control("start", MAIN_UNIT);
    log_error("the service stays stopped, so that you can try again");
    return false;
}

static void tell_of_tokens(const Arguments *a, json_object *head) {
    const char *date = timestamp_format_utc(jtree_get_int(head, "time"), &(Timestamp){0});

    if (options.revoke_tokens)
        log_warning("all tokens and sign-ins in it are revoked, but for those in the auth.tokens "
                    "setting. People who were removed after %s are back, with their passwords",
                    date);
    else
        log_warning("whatever was revoked after %s works again, and people who were removed since "
                    "are back. 'mcp-relay token revoke --all' revokes every token and sign-in",
                    date);
}

static void tell_of_database(const Arguments *a, const BackupPaths *p) {
    CLEANUP(relay_config_clear)
    RelayConfig relay = {.installed = !p->state};

    relay_config_load_quietly(&relay, p->config ?: PKGSYSCONFDIR);
    if (jtree_get_bytes(relay.portal, "database").data)
        log_warning(
            "the settings name a PostgreSQL database. If that has people already, they stay "
            "as they are, and the archive's are not used%s",
            options.revoke_tokens ? "; its tokens are revoked there when the relay starts" : "");
}

static void check_restored(const Arguments *a, const BackupPaths *p, json_object *out) {
    tell_of_database(a, p);

    /* The restore has succeeded, whatever the check finds. */
    Report report =
        check_configuration(&(Arguments){.config = p->config, .state = p->state, .json = a->json});
    json_object *found = jtree_add_object(out, "check");
    jtree_put_int(found, "errors", report.n_errors);
    jtree_put_int(found, "warnings", report.n_warnings);
}

static bool command_restore(const Arguments *a, json_object *out) {
    CLEANUP(backup_paths_clear) BackupPaths p = {0};
    AUTO_JTREE json_object *head = NULL;

    if (!(a->config || a->state ? take_given(a, &p) && restore_files(a, &p, &head)
                                : restore_service(a, &head)))
        return false;
    jtree_put_text(out, "file", slice_of(a->operands[0]));
    if (!a->json)
        print_escaped("restored %s", a->operands[0]);
    fflush(stdout);
    if (!p.state || (p.config && access(p.config, F_OK) == 0))
        check_restored(a, &p, out);
    /* Last, so that the check's output does not push it off the screen. */
    fflush(stdout);
    tell_of_tokens(a, head);
    return true;
}

static const CommandOption restore_options[] = {
    {"config", OPTION_TEXT, NULL, "FILE_OR_DIR", "for a run: where its configuration is to be"},
    {"state", OPTION_TEXT, NULL, "DIR", "for a run: where its state is to be"},
    {"revoke-tokens", OPTION_FLAG, &options.revoke_tokens, NULL,
     "revoke all the tokens that the archive holds"},
    {0},
};

const Command backup_commands[] = {
    {"backup", NULL, "FILE", 1, 1, TAKES_COMMON | TAKES_CONFIG, NULL,
     .summary = "Write all that this host stores to an archive",
     .details = "The archive is not encrypted, and holds every secret.\n",
     .operate = command_backup},
    {0},
};

const Command restore_commands[] = {
    {"restore", NULL, "FILE", 1, 1, TAKES_JSON, restore_options,
     .summary = "Fill a clean host from an archive", .operate = command_restore},
    {0},
};
