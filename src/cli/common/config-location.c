#include "cli/common/config-location.h"

#include <errno.h>

#include "cli/common/units.h"
#include "lib/base/log.h"

static char *copy_of(const char *text) {
    return text ? strdup(text) : NULL;
}

static bool take_given(const Arguments *a, ConfigLocation *p) {
    if (!(p->path = realpath(a->config, NULL))) {
        log_errno(-errno, "%s", a->config);
        return false;
    }
    if (strcmp(p->path, PKGSYSCONFDIR) == 0 && units_are_available())
        p->instance = (Instance){strdup(RUNTIME_DIR), true};
    else if (a->listen)
        return instance_find(a, &p->instance);
    else
        p->instance.runtime = instance_find_run_with("config", p->path);
    return true;
}

bool config_location_find(const Arguments *a, bool may_lack, ConfigLocation *p) {
    bool is_optional = may_lack && !a->listen && !a->state && !instance_exists();

    if (a->config ? !take_given(a, p) : !is_optional && !instance_find(a, &p->instance))
        return false;

    AUTO_JTREE json_object *run =
        p->instance.runtime && !p->instance.installed ? instance_describe_run(&p->instance) : NULL;
    p->state = copy_of(a->state ?: jtree_get_bytes(run, "state").data);
    if (!p->path)
        p->path =
            copy_of(p->instance.installed ? PKGSYSCONFDIR : jtree_get_bytes(run, "config").data);
    if (!p->path && !may_lack) {
        log_error("that run was started without --config, so it has no file to edit");
        return false;
    }
    p->relay.installed = p->instance.installed;
    relay_config_load_quietly(&p->relay, p->path);
    return true;
}

void config_location_clear(ConfigLocation *p) {
    free(p->path);
    free(p->state);
    instance_clear(&p->instance);
    relay_config_clear(&p->relay);
}
