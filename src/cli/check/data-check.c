#include "cli/check/data-check.h"

#include <fnmatch.h>
#include <ftw.h>
#include <sys/stat.h>

#include "cli/common/pool-paths.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/data-layout.h"
#include "lib/config/package-cache.h"
#include "lib/config/storage.h"

typedef struct DataCheck {
    RelayConfig *relay;
    const char *root; /* holds a directory for each pool */
} DataCheck;

static int find_file(const char *path, const struct stat *st, int type, struct FTW *location) {
    if (MATCHES_ANY(path, "*/home/.cache", "*/home/.npm", "*/" DATA_REMOVED, "*/" DATA_SPARE_LAYERS,
                    "*/" DATA_SPARES) &&
        type == FTW_D && location->level <= 4)
        return FTW_SKIP_SUBTREE;
    /* Not user data: the lock file is the relay's, and the work directory is overlayfs's. */
    if ((location->level == 1 && MATCHES_ANY(path, "*/" DATA_LOCK)) ||
        fnmatch("*/" DATA_LAYERS "/+([0-9a-f])/" LAYER_WORK, path, FNM_EXTMATCH) == 0)
        return FTW_SKIP_SUBTREE;
    return type == FTW_D ? FTW_CONTINUE : FTW_STOP;
}

static bool holds_files(const char *dir) {
    return nftw(dir, find_file, 16, FTW_PHYS | FTW_ACTIONRETVAL) == FTW_STOP;
}

/*
 * `new_dir` is the shell-quoted path to which the data should move, or NULL if unknown. The
 * suggested mv keeps whatever is already there, and a later check reports that. After the chown,
 * systemd gives the pool's user the whole directory again.
 */
static void warn(const DataCheck *c, const char *dir, const char *why, const char *new_dir) {
    AUTO_BUFFER Buffer advice = {0};

    if (!holds_files(dir))
        return;
    if (new_dir) {
        buffer_printf(
            &advice,
            "stop the relay and move it: mkdir -p \"$(dirname %s)\" && mv -T --backup=numbered ",
            new_dir);
        text_write_shell_word(&advice, slice_of(dir));
        buffer_printf(&advice, " %s", new_dir);
    }
    if (new_dir && c->relay->installed)
        buffer_printf(&advice, " && chown root %s/*", c->root);
    document_warning((&(Document){.path = dir, .report = &c->relay->report}), SLICE_NONE,
                     "nothing uses this data: %s. Delete it, or %s", why,
                     new_dir ? buffer_string(&advice) : "copy what you need from it");
}

static void warn_with_new_dir(const DataCheck *c, const char *dir, const char *why,
                              const char *new_dir, const char *suffix) {
    AUTO_BUFFER Buffer word = {0};

    text_write_shell_word(&word, slice_of(new_dir));
    buffer_append(&word, slice_of(suffix));
    warn(c, dir, why, buffer_string(&word));
}

/* Warns and returns true if the suggested `mv --backup` has moved this directory aside. */
static bool check_displaced(const DataCheck *c, const char *dir) {
    bool is_displaced = dir && MATCHES_ANY(dir, "*.~[0-9]*~");

    if (is_displaced)
        warn(c, dir, "it was in the way of a folder that has been moved here", NULL);
    return is_displaced;
}

static char *dir_of(const DataCheck *c, const PoolConfig *pool, const char *server) {
    Buffer path = {0};

    buffer_printf(&path, "%s/%s/", c->root, pool->name);
    data_write_name(&path, server);
    return buffer_take(&path);
}

static char *dir_of_user(const char *server, const char *user) {
    Digest person = user ? data_person(slice_of(user), SLICE_NONE) : (Digest){{0}};
    Buffer path = {0};
    DigestText id;

    buffer_printf(&path, "%s/" DATA_USERS "/%.*s", server,
                  SLICE_ARGS(data_name_person(&person, &id)));
    return buffer_take(&path);
}

static void check_links(const DataCheck *c, const char *dir) {
    for (char **link = c->relay->front.auth.links; link && *link; link += 2) {
        AUTO_FREE char *old = dir_of_user(dir, link[0]), *new = dir_of_user(dir, link[1]);
        AUTO_BUFFER Buffer why = {0};

        buffer_printf(&why, "it is of %s, who is now %s (auth.links)", link[0], link[1]);
        if (old && new)
            warn_with_new_dir(c, old, buffer_string(&why), new, "");
    }
}

/*
 * Returns why the server no longer uses the directory `name`, or NULL if it does. `id` is the
 * directory's user, or NULL for the server's own.
 */
static const char *why_unused(const ServerConfig *s, const char *id, const char *name) {
    bool is_home = strcmp(name, "home") == 0;

    if (id && s->has_auth == (strcmp(id, USER_ANONYMOUS) == 0))
        return s->has_auth ? "it is from before there was a login. The log names each user's "
                             "folders when they are made"
                           : "it is a user's, and there is no login now";
    if (strcmp(name, DATA_LAYERS) == 0)
        return !server_config_is_installed(s) ? "it was written beside the code of an installed "
                                                "package, and its entry has none now"
               : !!id == (s->has_auth && server_config_is_per_user(s)) ? NULL
               : id ? "its users now share one layer (scope)"
                    : "each of its users now has a layer of their own";
    if (!is_home)
        return (id ? s->uses_user_data : s->uses_server_data) ? NULL
               : id ? "its entry no longer has ${user.data}"
                    : "its entry no longer has ${server.data}";
    if (!s->sandbox.is_on)
        return "it is a sandbox's home, and its entry has none now";
    if (!!id == (s->has_auth && server_config_has_user_homes(s)))
        return NULL;
    return id ? "its users now share one home (scope)"
              : "each of its users now has a home of their own. The log names each when it is made";
}

/* Returns true if it has warned. */
static bool check_dirs(const DataCheck *c, const ServerConfig *s, const char *above,
                       const char *id) {
    static const char *const names[] = {"data", "home", DATA_LAYERS};
    unsigned before = c->relay->report.n_warnings;

    for (size_t i = 0; i < ELEMENTSOF(names); i++) {
        AUTO_FREE char *path = path_join(above, names[i]);
        const char *why = why_unused(s, id, names[i]);

        if (path && why)
            warn(c, path, why, NULL);
    }
    return c->relay->report.n_warnings > before;
}

static void check_server(const DataCheck *c, const ServerConfig *s, const char *dir) {
    AUTO_FREE char *users = path_join(dir, DATA_USERS);
    AUTO_STRV char **ids = NULL;
    unsigned n_named = 0;

    check_dirs(c, s, dir, NULL);
    if (s->has_auth)
        check_links(c, dir);
    path_list_dir(users ?: "", "", &ids);
    /* There may be thousands of users, so report only the first few. */
    for (char **id = ids; id && *id && n_named < 3; id++) {
        AUTO_FREE char *path = path_join(users, *id);

        n_named += path && !check_displaced(c, path) && check_dirs(c, s, path, *id);
        if (n_named == 3 && id[1] && !c->relay->report.hide_warnings)
            log_warning("%s: the same may hold for each other folder there", users);
    }
}

static bool keeps_data(const ServerConfig *s) {
    return s->uses_server_data || s->uses_user_data || s->sandbox.is_on;
}

/*
 * Guesses where orphaned data belongs: with a server of the same name in another pool, or else with
 * the only server of this pool that has nothing stored. Returns that directory, or NULL.
 */
static char *guess_new_dir(const DataCheck *c, const char *pool_name, const char *name) {
    AUTO_FREE char *empty = NULL;
    size_t n_empty = 0;

    for (const PoolConfig *pool = c->relay->pools; pool < c->relay->pools + c->relay->n_pools;
         pool++)
        for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++) {
            AUTO_FREE char *dir = keeps_data(s) ? dir_of(c, pool, s->name) : NULL;

            if (dir && strcmp(basename(dir), name) == 0)
                return TAKE_PTR(dir);
            if (dir && strcmp(pool->name, pool_name) == 0 &&
                (s->uses_server_data || s->uses_user_data) && !holds_files(dir) && n_empty++ == 0)
                empty = TAKE_PTR(dir);
        }
    return n_empty == 1 ? TAKE_PTR(empty) : NULL;
}

static const ServerConfig *find_owner(const DataCheck *c, const PoolConfig *pool, const char *dir,
                                      bool *is_idle) {
    for (size_t i = 0; pool && i < pool->n_servers; i++) {
        AUTO_FREE char *own = dir_of(c, pool, pool->servers[i].name);

        if (own && strcmp(own, dir) == 0)
            return &pool->servers[i];
    }
    for (char **name = pool ? pool->unserved_entries : NULL; name && *name; name++) {
        AUTO_FREE char *own = dir_of(c, pool, *name);

        *is_idle |= own && strcmp(own, dir) == 0;
    }
    return NULL;
}

static void check_pool(const DataCheck *c, const char *pool_name) {
    AUTO_FREE char *path = path_join(c->root, pool_name);
    AUTO_STRV char **names = NULL;

    path_list_dir(path ?: "", "", &names);
    for (char **name = names; name && *name; name++) {
        AUTO_FREE char *dir = path_join(path, *name), *new_dir = NULL;
        bool is_idle = !dir;
        const ServerConfig *s =
            dir ? find_owner(c, relay_config_find_pool(c->relay, pool_name), dir, &is_idle) : NULL;

        if (s)
            check_server(c, s, dir);
        else if (is_idle || check_displaced(c, dir))
            continue;
        else if ((new_dir = guess_new_dir(c, pool_name, *name)))
            warn_with_new_dir(c, dir, "its pool has no server of that name", new_dir, "");
        else
            warn_with_new_dir(
                c, dir,
                "its pool has no server of that name; if it has another now, set SERVER to that",
                path, "/\"${SERVER:?}\"");
    }
}

/* Without authentication there is one user, to whom the pool gives the cache automatically. */
static void check_shared_cache(RelayConfig *relay, const char *state, const PoolConfig *pool,
                               const ServerConfig *s) {
    AUTO_FREE char *root = storage_path(STORAGE_PACKAGES, state, pool->name);
    AUTO_FREE char *cache = root ? data_path(root, s->name, DATA_PACKAGE_CACHE) : NULL;
    AUTO_BUFFER Buffer command = {0};

    if (!cache || !s->has_auth || !s->sandbox.is_on || !server_config_has_user_dirs(s) ||
        !package_cache_holds_stored(cache))
        return;
    buffer_printf(&command, "mcp-relay adopt ");
    if (state) {
        buffer_printf(&command, "--state ");
        text_write_shell_word(&command, slice_of(state));
        buffer_append_char(&command, ' ');
    }
    text_write_shell_word(&command, slice_of(s->name));
    document_warning((&(Document){.path = cache, .report = &relay->report}), SLICE_NONE,
                     "nothing uses this data: server \"%s\" stored it beside its code when its "
                     "users shared that. Delete it, or give it to one of them while the relay "
                     "runs: %s USER",
                     s->name, buffer_string(&command));
}

void data_check(RelayConfig *relay, const char *state) {
    AUTO_FREE char *all =
        state || relay->installed ? storage_path(STORAGE_SERVERS, state, NULL) : NULL;
    AUTO_FREE char *root = all ? strndup(all, strlen(all) - strlen("/")) : NULL;
    DataCheck c = {relay, root};
    AUTO_STRV char **pools = NULL;

    /* If a pool file cannot be read, all of its data would seem unused. */
    if (c.root && relay->report.n_errors == 0)
        path_list_dir(c.root, "", &pools);
    for (char **pool = pools; pool && *pool; pool++)
        check_pool(&c, *pool);
    for (size_t i = 0; c.root && i < relay->n_pools; i++)
        for (size_t j = 0; j < relay->pools[i].n_servers; j++)
            check_shared_cache(relay, state, &relay->pools[i], &relay->pools[i].servers[j]);
}

unsigned data_check_credentials(const Instance *instance) {
    AUTO_JTREE json_object *request = control_request("people"), *reply = NULL,
                           *counts = json_object_new_object();
    ControlTarget target = instance_target(instance, PORTAL_NAME);

    jtree_put_bytes(request, "action", SLICE("credential list"));
    control_ask(&target, request, &reply);
    JTREE_FOREACH(row, jtree_member(reply, "credentials", json_type_array)) {
        AUTO_BUFFER Buffer key = {0};

        buffer_printf(&key, "server \"%s\": %s", jtree_get_string(row, "server"),
                      jtree_get_string(row, "unused"));
        if (*jtree_get_string(row, "unused") && !key.failed)
            jtree_put_int(counts, key.data, jtree_get_int(counts, key.data) + 1);
    }
    if (!counts)
        return 0;
    json_object_object_foreach(counts, why, count) log_warning(
        "%s, so %d stored credential(s) are not used, and their owners are asked again. They are "
        "kept, and count again if that is undone; see 'mcp-relay credential list'",
        why, json_object_get_int(count));
    return (unsigned)json_object_object_length(counts);
}
