/* mcp-relay backup, and mcp-relay restore. */
#include <errno.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/instance.h"
#include "cli/setup.h"
#include "cli/table.h"
#include "cli/tool.h"
#include "cli/units.h"

/* Both are NULL for the service. */
typedef struct Places {
    char *state, *config;
} Places;

static void places_clear(Places *p) {
    free(p->state);
    free(p->config);
}

static bool take_given(const Arguments *a, Places *p) {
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

static bool find_running(const Arguments *a, Places *p) {
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_JSON json_object *request = control_request("describe");

    if (!instance_find(a, &instance))
        return false;
    if (instance.installed)
        return true;

    ControlTarget target = instance_target(&instance, RUN_NAME);
    AUTO_JSON json_object *run = control_command(&target, request);
    if (!run)
        return false;
    p->state = json_get_bytes(run, "state").data ? strdup(json_get_string(run, "state"))
                                                 : path_join(instance.runtime, "state");
    p->config = json_get_bytes(run, "config").data ? strdup(json_get_string(run, "config")) : NULL;
    return p->state;
}

static bool work(const char *action, const char *file, const Places *p) {
    AUTO_FREE char *program = NULL;

    return path_find_program("mcp-relay-backup", &program) == 0 &&
           tool_run((char *[]){program, (char *)action, (char *)file, p->state, p->config, NULL},
                    NULL);
}

static void warn_of_shared_database(const Places *p) {
    CLEANUP(setup_clear) Setup setup = {.report = {.hide_warnings = true, .hide_errors = true}};

    if (!p->state || p->config)
        setup_load(&setup, p->config ?: PKGSYSCONFDIR,
                   &(PoolOptions){.missing = MISSING_IS_FINE, .name = "default"});
    if (setup_shares_database(&setup))
        log_warning("people, credentials and usage are in PostgreSQL, and not in this archive; "
                    "back that up with pg_dump");
}

bool command_backup(const Arguments *a, json_object *out) {
    CLEANUP(places_clear) Places p = {0};

    if (!(a->config ? take_given(a, &p) : find_running(a, &p)))
        return false;
    if (a->config && (access(p.config, F_OK) < 0 || access(p.state, F_OK) < 0)) {
        log_errno(-errno, "%s", access(p.config, F_OK) < 0 ? a->config : a->state);
        return false;
    }
    if (!work("save", a->operand, &p))
        return false;
    warn_of_shared_database(&p);
    json_put_text(out, "file", slice_of(a->operand));
    if (!a->json)
        print_escaped("wrote %s, which holds secrets", a->operand);
    return true;
}

static bool restore_service(const char *file) {
    if (geteuid() != 0 || !path_is_folder(PKGSYSCONFDIR)) {
        log_error(
            "only root may restore the installed service; for a run, give --config and --state");
        return false;
    }
    /* Stopping the main unit does not wait for those that are part of it. */
    if (!work("check", file, &(Places){0}) || !unit_control("stop", MAIN_UNIT) ||
        !unit_control("stop", "mcp-relay-*"))
        return false;

    if (work("restore", file, &(Places){0}))
        return unit_control("start", MAIN_UNIT);
    log_error("the service stays stopped, so that you can try again");
    return false;
}

bool command_restore(const Arguments *a, json_object *out) {
    CLEANUP(places_clear) Places p = {0};

    if (!(a->config || a->state ? take_given(a, &p) && work("restore", a->operand, &p)
                                : restore_service(a->operand)))
        return false;
    json_put_text(out, "file", slice_of(a->operand));
    if (!a->json)
        print_escaped("restored %s", a->operand);
    return true;
}
