#include "pool/process/sandbox-orders.h"

#include <errno.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/contract/egress.h"
#include "lib/sandbox/program.h"
#include "lib/sandbox/system-files.h"

static int put(char ***env, const char *name, const char *value, const char *more) {
    AUTO_BUFFER Buffer assignment = {0};

    buffer_printf(&assignment, "%s=%s%s", name, value, more);
    return assignment.failed ? -ENOMEM : strv_env_put(env, assignment.data);
}

/* A variable that names a directory is kept if the server can write there. */
static bool is_usable(const KeeperOrders *o, const char *name) {
    const char *value = strv_env_get(o->env, slice_of(name));

    return value && (value[0] == KEEPER_MARK_ID[0] || path_is_within_any(value, o->sandbox.write));
}

static int put_dir(KeeperOrders *o, const char *name, const char *dir, const char *more) {
    return is_usable(o, name) ? 0 : put(&o->env, name, dir, more);
}

/* With no `cache`, npm and uv use the home. */
static int put_dirs(KeeperOrders *o, const char *home, const char *cache) {
    static const char *const below_home[] = {"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME",
                                             "XDG_STATE_HOME", "XDG_BIN_HOME"};

    for (size_t i = 0; i < ELEMENTSOF(below_home); i++)
        if (!is_usable(o, below_home[i]))
            strv_env_remove(o->env, slice_of(below_home[i]));

    int r = put_dir(o, "HOME", home, "") ?: put_dir(o, "TMPDIR", "/tmp", "");
    if (r < 0 || !cache)
        return r;
    return put_dir(o, "npm_config_cache", cache, "/npm") ?: put_dir(o, "UV_CACHE_DIR", cache, "/uv")
        ?: put_dir(o, "UV_PYTHON_INSTALL_DIR", cache, "/python");
}

/* Chromium cannot build its own sandbox within ours. */
static int put_browser_setting(char ***env) {
    static const char name[] = "PLAYWRIGHT_MCP_SANDBOX";

    return strv_env_get(*env, slice_of(name)) ? 0 : put(env, name, "false", "");
}

static int push_given(char ***list, const char *const *items, size_t count) {
    int r = 0;

    for (size_t i = 0; r == 0 && i < count; i++)
        r = items[i] ? strv_push(list, slice_of(items[i])) : 0;
    return r;
}

/* Uses only the entry's settings, so that no caller's value can expose a file to the sandbox. */
static int add_programs(SandboxOrders *s, const ServerConfig *config) {
    Program program = {config->argv, config->env, config->cwd, s->write};
    int r = program_list_files(&program, &s->read);

    program.argv = config->stop_argv;
    return r == 0 && program.argv ? program_list_files(&program, &s->read) : r;
}

int sandbox_list_hidden(const PoolDirs *roots, char ***globs) {
    const char *own[] = {roots->data,     roots->cache,  roots->scratch, roots->locks,
                         roots->installs, roots->cgroup, PKGSYSCONFDIR,  "/run/mcp-relay"};

    return strv_extend(globs, roots->hidden) ?: push_given(globs, own, ELEMENTSOF(own));
}

static int add_own_dirs(SandboxOrders *s, const ServerDirs *dirs) {
    const char *own[] = {dirs->home, dirs->cache, dirs->server_data, dirs->user_data};
    size_t first = dirs->is_spares ? 2 : 0;
    int r = push_given(&s->own, own + first, ELEMENTSOF(own) - first);

    if (r == 0 && dirs->home_alias)
        r = push_given(&s->own_elsewhere, (const char *[]){dirs->home, dirs->home_alias}, 2);
    if (r == 0 && dirs->cache_alias)
        r = push_given(&s->own_elsewhere, (const char *[]){dirs->cache, dirs->cache_alias}, 2);
    return r;
}

int sandbox_orders_add(KeeperOrders *o, const ServerConfig *config, const PoolDirs *roots,
                       const ServerDirs *dirs, const char *id) {
    SandboxOrders *s = &o->sandbox;
    const char *home = dirs->is_spares ? dirs->home_alias : dirs->home,
               *cache = dirs->is_spares ? dirs->cache_alias : dirs->cache;

    if (!(s->scratch = path_join(roots->scratch, id)))
        return -ENOMEM;
    o->is_filtered = true;
    s->network = config->sandbox.network;
    path_find_command(SANDBOX_TOOL, getenv("PATH"), NULL, &s->tool);

    int r = strv_extend(&s->read, config->sandbox.read)
                ?: strv_extend(&s->write, config->sandbox.write);
    if (r == 0)
        r = strv_extend(&s->hosts, config->sandbox.hosts) ?: sandbox_list_hidden(roots, &s->hidden);
    if (r == 0)
        r = add_own_dirs(s, dirs) ?: add_programs(s, config);
    if (r == 0)
        r = put_dirs(o, home, cache) ?: put_browser_setting(&o->env);
    if (r == 0)
        r = strv_extend(&s->secrets, config->sandbox.secrets);
    if (r < 0 || config->has_cwd)
        return r;
    free(o->cwd);
    return (o->cwd = strdup(strv_env_get(o->env, SLICE("HOME")))) ? 0 : -ENOMEM;
}

int orders_fill_env(KeeperOrders *o, const ServerConfig *config, char *const *own_env) {
    int r = strv_extend(&o->env, config->env);

    o->values = (char **)own_env;
    for (char *const *own = own_env; r == 0 && own && *own; own++)
        if (!slice_starts_with(slice_of(*own), SLICE(USER_VALUE_PREFIX)))
            r = strv_env_put(&o->env, *own);
    return r;
}

int sandbox_store_keys(const ServerConfig *config, char *const *own_env) {
    CLEANUP(keeper_orders_clear) KeeperOrders o = {0};
    int r = orders_fill_env(&o, config, own_env);

    for (size_t i = strv_length(o.env); i-- > 0;)
        if (!secret_rules_cover(config->sandbox.secrets, o.env[i]))
            strv_remove(o.env, o.env[i]);
    return r ?: keeper_orders_store(&o);
}
