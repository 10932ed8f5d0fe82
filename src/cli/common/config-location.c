#include "cli/common/config-location.h"

#include <errno.h>

#include "cli/common/units.h"
#include "lib/base/log.h"

static char *copy_of(const char *text) {
    return text ? strdup(text) : NULL;
}

static bool take_given(const Arguments *a, ConfigLocation *location) {
    if (!(location->path = realpath(a->config, NULL))) {
        log_errno(-errno, "%s", a->config);
        return false;
    }
    if (strcmp(location->path, PKGSYSCONFDIR) == 0 && units_are_available())
        location->instance = (Instance){strdup(RUNTIME_DIR), true};
    else if (a->listen)
        return instance_find(a, &location->instance);
    else
        location->instance.runtime = instance_find_run_with("config", location->path);
    return true;
}

bool config_location_find(const Arguments *a, bool may_lack, ConfigLocation *location) {
    bool is_optional = may_lack && !a->listen && !a->state && !instance_exists();

    if (a->config ? !take_given(a, location)
                  : !is_optional && !instance_find(a, &location->instance))
        return false;

    AUTO_JTREE json_object *run = location->instance.runtime && !location->instance.installed
                                      ? instance_describe_run(&location->instance)
                                      : NULL;
    location->state = copy_of(a->state ?: jtree_get_bytes(run, "state").data);
    if (!location->path)
        location->path = copy_of(
            location->instance.installed ? PKGSYSCONFDIR : jtree_get_bytes(run, "config").data);
    if (!location->path && !may_lack) {
        log_error("that run was started without --config, so it has no file to edit");
        return false;
    }
    location->relay.installed = location->instance.installed;
    relay_config_load_quietly(&location->relay, location->path);
    return true;
}

void config_location_clear(ConfigLocation *location) {
    free(location->path);
    free(location->state);
    instance_clear(&location->instance);
    relay_config_clear(&location->relay);
}
