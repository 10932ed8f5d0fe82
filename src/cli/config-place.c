#include "cli/config-place.h"

#include <errno.h>

#include "base/log.h"
#include "cli/units.h"

static char *copy_of(const char *text) {
    return text ? strdup(text) : NULL;
}

static bool take_given(const Arguments *a, ConfigPlace *p) {
    if (!(p->path = realpath(a->config, NULL))) {
        log_errno(-errno, "%s", a->config);
        return false;
    }
    if (strcmp(p->path, PKGSYSCONFDIR) == 0 && units_are_available())
        p->instance = (Instance){strdup(RUNTIME_FOLDER), true};
    else if (a->listen)
        return instance_find(a, &p->instance);
    else
        p->instance.runtime = instance_find_run_with("config", p->path);
    return true;
}

bool config_place_find(const Arguments *a, bool may_lack, ConfigPlace *p) {
    bool is_optional = may_lack && !a->listen && !a->state && !instance_exists();

    if (a->config ? !take_given(a, p) : !is_optional && !instance_find(a, &p->instance))
        return false;

    AUTO_JSON json_object *run =
        p->instance.runtime && !p->instance.installed ? instance_describe_run(&p->instance) : NULL;
    p->state = copy_of(a->state ?: json_get_bytes(run, "state").data);
    if (!p->path)
        p->path =
            copy_of(p->instance.installed ? PKGSYSCONFDIR : json_get_bytes(run, "config").data);
    if (!p->path && !may_lack) {
        log_error("that run was started without --config, so it has no file to edit");
        return false;
    }
    p->setup.installed = p->instance.installed;
    setup_load_quietly(&p->setup, p->path);
    return true;
}

void config_place_clear(ConfigPlace *p) {
    free(p->path);
    free(p->state);
    instance_clear(&p->instance);
    setup_clear(&p->setup);
}
