/*
 * mcp-relay-install: installs a server's package for a pool; see lib/contract/install.h.
 *
 * It works in a locked draft directory, which is renamed into place atomically when it is complete.
 * So an unlocked draft is left over from an interrupted install.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>

#include "install/adopt.h"
#include "install/ecosystems.h"
#include "install/registry.h"
#include "install/step.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/data-layout.h"
#include "lib/contract/install.h"
#include "lib/contract/keeper.h"

#define ORDER_MAX (64 * MIB)
#define DRAFT_PREFIX ".draft-"
#define BACKGROUND_NICENESS 5

static int lock_dir(const char *path, int how) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd >= 0 && flock(fd, how) == 0 ? fd_take(&fd) : -1;
}

static char *name_draft(const char *dir) {
    char *path;

    return asprintf(&path, "%s/" DRAFT_PREFIX "%s", dir, secret_make_id().text) < 0 ? NULL : path;
}

/* Renames the package first, so that a half-removed one is never taken for complete. */
static void discard(const char *dir, const char *name) {
    AUTO_FREE char *path = path_join(dir, name), *draft = name_draft(dir);

    if (path && draft && rename(path, draft) == 0)
        path_remove_tree(draft);
}

static int is_draft(const struct dirent *d) {
    return MATCHES_ANY(d->d_name, DRAFT_PREFIX "*");
}

/* The caller has locked `dir`, so no draft is created meanwhile. */
static void remove_abandoned_drafts(const char *dir) {
    AUTO_FREE struct dirent **drafts = NULL;

    for (int n = scandir(dir, &drafts, is_draft, NULL); n > 0; free(drafts[--n])) {
        AUTO_FREE char *path = path_join(dir, drafts[n - 1]->d_name);
        AUTO_CLOSE int lock = path ? lock_dir(path, LOCK_EX | LOCK_NB) : -1;

        if (lock >= 0)
            path_remove_tree(path);
    }
}

static bool sweep(InstallTask *t) {
    const char *dir = jtree_get_string(t->order, "folder");
    AUTO_CLOSE int lock = lock_dir(dir, LOCK_EX);
    AUTO_STRV char **keep = NULL, **present = NULL;

    if (!install_task_allocated(t, jtree_get_strv(t->order, "keep", &keep)))
        return false;
    remove_abandoned_drafts(dir);
    path_list_dir(dir, "", &present);
    for (char **id = present; id && *id; id++)
        if (!strv_contains(keep, *id))
            discard(dir, *id);
    return true;
}

/* Returns the descriptor that locks the draft, or a negative errno. */
static int make_draft(InstallTask *t, const char *given) {
    int r = path_make_dirs(given);
    AUTO_FREE char *dir = r == 0 ? realpath(given, NULL) : NULL;
    AUTO_CLOSE int lock = dir ? lock_dir(dir, LOCK_EX) : -1;

    if (lock < 0)
        return r ?: -errno;
    remove_abandoned_drafts(dir);
    if (!(t->draft = name_draft(dir)) || !(t->files = path_join(t->draft, DATA_INSTALL_FILES)))
        return -ENOMEM;
    return path_make_dirs(t->files) ?: (r = lock_dir(t->draft, LOCK_EX)) < 0 ? -errno : r;
}

/* Looks for npm or uv beside the entry's npx or uvx first. */
static bool find_installer(InstallTask *t) {
    const char *name = t->spec.ecosystem == ECOSYSTEM_NPM ? "npm" : "uv";
    AUTO_STRV char **env = NULL;
    AUTO_FREE char *command = NULL, *real = NULL, *beside = NULL, *beside_real = NULL;

    jtree_get_strv(t->order, "env", &env);

    const char *search = strv_env_get(env, SLICE("PATH"));
    if (path_find_command(t->argv[0], search, NULL, &command) == 0 &&
        (real = realpath(command, NULL))) {
        beside = path_dir_of(command);
        beside_real = path_dir_of(real);
    }
    return (beside && path_find_command(name, beside, NULL, &t->installer) == 0) ||
           path_find_command(name, search, NULL, &t->installer) == 0 ||
           (beside_real && path_find_command(name, beside_real, NULL, &t->installer) == 0) ||
           install_task_fail(t, "%s is not found in PATH=%s", name, search ?: PATH_DEFAULT);
}

static bool read_entry(InstallTask *t) {
    AUTO_BUFFER Buffer obstacle = {0};

    t->record = jtree_member(t->order, "record", json_type_object);
    if (!jtree_get_strv(t->order, "argv", &t->argv) ||
        !jtree_get_strv(t->order, "secrets", &t->secrets) ||
        package_spec_parse(t->argv, jtree_get_bytes(t->order, "cwd").data, &t->spec, &obstacle) < 0)
        return install_task_allocated(t, false);
    if (t->spec.ecosystem == ECOSYSTEM_NONE)
        return install_task_fail(t, "%s", buffer_string(&obstacle));
    return find_installer(t) && (path_find_program(KEEPER_PROGRAM, &t->keeper) == 0 ||
                                 install_task_fail(t, KEEPER_PROGRAM " is not found"));
}

static json_object *begin_record(const InstallTask *t) {
    AUTO_BUFFER Buffer source = {0};
    json_object *record = json_object_new_object();

    package_spec_write_source(&source, &t->spec);
    jtree_put_int(record, "format", INSTALL_FORMAT);
    jtree_put_bytes(record, "id", slice_of(secret_make_id().text));
    jtree_put_bytes(record, "source", buffer_slice(&source));
    jtree_put_bytes(record, "wanted", slice_of(t->spec.version ?: ""));
    /* Mark an update's trial install, so that it is never taken as the entry's first version. */
    if (jtree_get_bool(t->order, "isUpdate"))
        jtree_put_bool(record, "isUpdate", true);
    return record;
}

static bool has_lost_runtime(const char *place) {
    AUTO_FREE char *file = path_join(place, DATA_LOCK);
    AUTO_JTREE json_object *record = NULL;

    return file && (jtree_read_file(file, &record) < 0 ||
                    access(jtree_get_bytes(record, "runtime").data ?: "/", F_OK) < 0);
}

static int publish(InstallTask *t, json_object *record, int lock) {
    const char *dir = jtree_get_string(t->order, "folder"), *id = jtree_get_string(record, "id");
    AUTO_FREE char *cache = path_join(t->draft, CACHE_DIR), *file = path_join(t->draft, DATA_LOCK),
                   *place = path_join(dir, id);
    AUTO_BUFFER Buffer text = {0};

    jtree_write(&text, record);
    if (!cache || !file || !place || text.failed)
        return -ENOMEM;
    install_task_remove(t, SETTINGS_DIR);
    install_task_remove(t, SOURCES_DIR);
    path_remove_tree(cache);
    if (has_lost_runtime(place))
        discard(dir, id);
    if (syncfs(lock) < 0)
        return -errno;

    int r = path_replace_file(file, buffer_slice(&text));
    /* ENOTEMPTY is fine: a probe's pool may have installed the same record. */
    return r < 0 ? r : rename(t->draft, place) == 0 || errno == ENOTEMPTY ? 0 : -errno;
}

static bool install(InstallTask *t, int lock) {
    json_object *record = t->record ? json_object_get(t->record) : begin_record(t);

    if (!install_task_allocated(t, jtree_put(t->result, "record", record)) ||
        !(t->spec.ecosystem == ECOSYSTEM_NPM ? npm_install : uv_install)(t, record))
        return false;
    if (jtree_get_bytes(record, "command").size >= SANDBOX_COMMAND_MAX)
        return install_task_fail(t, "its program's name is too long");

    int r = publish(t, record, lock);
    return r == 0 ||
           install_task_fail(t, "%s: %s", jtree_get_string(t->order, "folder"), strerror(-r));
}

static bool work_in_draft(InstallTask *t, bool installs) {
    const char *dir = jtree_get_string(t->order, "folder");

    if (!read_entry(t))
        return false;

    AUTO_CLOSE int lock = make_draft(t, dir);
    if (lock < 0)
        return install_task_fail(t, "%s: %s", dir, strerror(-lock));

    bool ok = installs ? install(t, lock)
                       : (t->spec.ecosystem == ECOSYSTEM_NPM ? npm_find_newest : uv_find_newest)(t);
    path_remove_tree(t->draft);
    return ok;
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], INSTALL_REGISTRY_OPTION) == 0)
        return registry_main(argc - 2, argv + 2);

    CLEANUP(install_task_clear)
    InstallTask t = {.result = json_object_new_object(), .began = clock_now()};
    AUTO_BUFFER Buffer text = {0};

    log_open(INSTALL_PROGRAM, false);
    if (isatty(STDIN_FILENO) || buffer_read_fd(&text, STDIN_FILENO, ORDER_MAX) < 0 ||
        !(t.order = jtree_parse(buffer_slice(&text))) || !t.result) {
        fputs(INSTALL_PROGRAM " is started by mcp-relay-pool, not by hand\n", stderr);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_DUMPABLE, 0);
    /* When the pool closes our output, live long enough to remove the draft. */
    signal(SIGPIPE, SIG_IGN);
    if (nice(BACKGROUND_NICENESS) < 0)
        log_errno(-errno, "nice");

    Slice action = jtree_get_bytes(t.order, "action");
    bool ok = slice_is(action, "sweep")   ? sweep(&t)
              : slice_is(action, "adopt") ? adopt_all(&t)
                                          : work_in_draft(&t, slice_is(action, "install"));
    if (ok) {
        json_object_object_del(t.result, "error");
    } else {
        json_object_object_del(t.result, "record");
        if (!*jtree_get_string(t.result, "error"))
            install_task_fail(&t, "the installer's answer cannot be read");
    }
    puts(json_object_to_json_string_ext(t.result, JSON_C_TO_STRING_PLAIN));
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
