#include "pool/process/package-orders.h"

#include <errno.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/data-layout.h"
#include "lib/config/package-variables.h"
#include "lib/sandbox/program.h"

static int replace_command(KeeperOrders *o, const PackageSpec *spec, const Package *package) {
    AUTO_STRV char **argv = NULL;
    int r =
        strv_push(&argv, slice_of(package->command)) ?: strv_extend(&argv, o->argv + spec->n_words);

    if (r == 0) {
        strv_clear(&o->argv);
        o->argv = TAKE_PTR(argv);
    }
    return r;
}

static void remove_registry_credentials(char **env) {
    for (size_t i = strv_length(env); i-- > 0;)
        if (package_variable_is_credential(env[i]))
            strv_remove(env, env[i]);
}

int package_orders_add(KeeperOrders *o, const Launch *launch) {
    const Server *server = launch->server;
    const PackageSpec *spec = &server->config.package;
    SandboxOrders *s = &o->sandbox;
    AUTO_BUFFER Buffer below = {0};

    buffer_printf(&below, DATA_INSTALLS "/%s/" DATA_INSTALL_FILES, launch->package->id.text);
    if (below.failed ||
        !(s->package = data_path(server->pool->dirs.installs, server->config.name, below.data)))
        return -ENOMEM;
    s->package_access = launch->layer.access;
    remove_registry_credentials(o->env);

    int r = spec->python ? program_list_files(&(Program){(char *[]){spec->python, NULL},
                                                         server->config.env, NULL, s->write},
                                              &s->read)
                         : 0;
    return r ?: strv_extend(&s->layers, launch->layer.dirs)
        ?: strv_extend(&s->hidden, package_settings_files)
        ?: replace_command(o, spec, launch->package)
        ?: package_variables_put(&o->env, spec->ecosystem);
}
