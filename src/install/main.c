/*
 * mcp-relay-install: installs a server's package for a pool; see install-link.h.
 *
 * It works in a draft, which it holds a lock on, and which gets its name in one step when it is
 * whole. So a draft with no lock is what an interrupted install has left.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/path.h"
#include "base/strv.h"
#include "config/data-layout.h"
#include "install/adopt.h"
#include "install/ecosystems.h"
#include "install/step.h"
#include "protocol/link/install-link.h"
#include "protocol/link/keeper-link.h"

#define ORDER_MAX (64 * MIB)
#define DRAFT_PREFIX ".draft-"
#define BACKGROUND_NICENESS 5

static int lock_folder(const char *path, int how) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd >= 0 && flock(fd, how) == 0 ? fd_take(&fd) : -1;
}

static char *name_draft(const char *folder) {
    char *path;

    return asprintf(&path, "%s/" DRAFT_PREFIX "%s", folder, secret_make_id().text) < 0 ? NULL
                                                                                       : path;
}

/* It first loses its name, so that no half of a package is taken for the whole. */
static void discard(const char *folder, const char *name) {
    AUTO_FREE char *path = path_join(folder, name), *draft = name_draft(folder);

    if (path && draft && rename(path, draft) == 0)
        path_remove_tree(draft);
}

static int is_draft(const struct dirent *d) {
    return FITS_ANY(d->d_name, DRAFT_PREFIX "*");
}

/* The folder is locked, so that none is made meanwhile. */
static void remove_abandoned_drafts(const char *folder) {
    AUTO_FREE struct dirent **drafts = NULL;

    for (int n = scandir(folder, &drafts, is_draft, NULL); n > 0; free(drafts[--n])) {
        AUTO_FREE char *path = path_join(folder, drafts[n - 1]->d_name);
        AUTO_CLOSE int lock = path ? lock_folder(path, LOCK_EX | LOCK_NB) : -1;

        if (lock >= 0)
            path_remove_tree(path);
    }
}

static bool sweep(InstallTask *t) {
    const char *folder = json_get_string(t->order, "folder");
    AUTO_CLOSE int lock = lock_folder(folder, LOCK_EX);
    AUTO_STRV char **keep = NULL, **present = NULL;

    if (!task_allocated(t, json_get_strv(t->order, "keep", &keep)))
        return false;
    remove_abandoned_drafts(folder);
    path_list_folder(folder, "", &present);
    for (char **id = present; id && *id; id++)
        if (!strv_contains(keep, *id))
            discard(folder, *id);
    return true;
}

/* Gives the draft's lock. */
static int make_draft(InstallTask *t, const char *given) {
    int r = path_make_folders(given);
    AUTO_FREE char *folder = r == 0 ? realpath(given, NULL) : NULL;
    AUTO_CLOSE int lock = folder ? lock_folder(folder, LOCK_EX) : -1;

    if (lock < 0)
        return r ?: -errno;
    remove_abandoned_drafts(folder);
    if (!(t->draft = name_draft(folder)) || !(t->files = path_join(t->draft, DATA_INSTALL_FILES)))
        return -ENOMEM;
    return path_make_folders(t->files) ?: (r = lock_folder(t->draft, LOCK_EX)) < 0 ? -errno : r;
}

/* npx and uvx lie beside them. */
static bool find_installer(InstallTask *t) {
    const char *name = t->spec.ecosystem == ECOSYSTEM_NPM ? "npm" : "uv";
    AUTO_STRV char **env = NULL;
    AUTO_FREE char *command = NULL, *real = NULL, *beside = NULL, *beside_real = NULL;

    json_get_strv(t->order, "env", &env);

    const char *search = strv_env_get(env, SLICE("PATH"));
    if (path_find_command(t->argv[0], search, NULL, &command) == 0 &&
        (real = realpath(command, NULL))) {
        beside = path_folder_of(command);
        beside_real = path_folder_of(real);
    }
    return (beside && path_find_command(name, beside, NULL, &t->installer) == 0) ||
           path_find_command(name, search, NULL, &t->installer) == 0 ||
           (beside_real && path_find_command(name, beside_real, NULL, &t->installer) == 0) ||
           task_fail(t, "%s is not found in PATH=%s", name, search ?: PATH_DEFAULT);
}

static bool read_entry(InstallTask *t) {
    AUTO_BUFFER Buffer obstacle = {0};

    t->record = json_member(t->order, "record", json_type_object);
    if (!json_get_strv(t->order, "argv", &t->argv) ||
        !json_get_strv(t->order, "secrets", &t->secrets) ||
        package_spec_parse(t->argv, json_get_bytes(t->order, "cwd").data, &t->spec, &obstacle) < 0)
        return task_allocated(t, false);
    if (t->spec.ecosystem == ECOSYSTEM_NONE)
        return task_fail(t, "%s", buffer_string(&obstacle));
    return find_installer(t) && (path_find_program(KEEPER_PROGRAM, &t->keeper) == 0 ||
                                 task_fail(t, KEEPER_PROGRAM " is not found"));
}

static json_object *begin_record(const InstallTask *t) {
    AUTO_BUFFER Buffer source = {0};
    json_object *record = json_object_new_object();

    package_spec_write_source(&source, &t->spec);
    json_put_int(record, "format", INSTALL_FORMAT);
    json_put_bytes(record, "id", slice_of(secret_make_id().text));
    json_put_bytes(record, "source", buffer_slice(&source));
    json_put_bytes(record, "wanted", slice_of(t->spec.version ?: ""));
    /* A trial is no version for the entry to begin with. */
    if (json_get_bool(t->order, "isUpdate"))
        json_put_bool(record, "isUpdate", true);
    return record;
}

static bool has_lost_runtime(const char *place) {
    AUTO_FREE char *file = path_join(place, DATA_LOCK);
    AUTO_JSON json_object *record = NULL;

    return file && (json_read_file(file, &record) < 0 ||
                    access(json_get_bytes(record, "runtime").data ?: "/", F_OK) < 0);
}

static int publish(InstallTask *t, json_object *record, int lock) {
    const char *folder = json_get_string(t->order, "folder"), *id = json_get_string(record, "id");
    AUTO_FREE char *cache = path_join(t->draft, CACHE_FOLDER),
                   *file = path_join(t->draft, DATA_LOCK), *place = path_join(folder, id);
    AUTO_BUFFER Buffer text = {0};

    json_write(&text, record);
    if (!cache || !file || !place || text.failed)
        return -ENOMEM;
    task_remove(t, SETTINGS_FOLDER);
    task_remove(t, SOURCES_FOLDER);
    path_remove_tree(cache);
    if (has_lost_runtime(place))
        discard(folder, id);
    if (syncfs(lock) < 0)
        return -errno;

    int r = path_replace_file(file, buffer_slice(&text));
    /* A probe's pool may have built the same. */
    return r < 0 ? r : rename(t->draft, place) == 0 || errno == ENOTEMPTY ? 0 : -errno;
}

static bool install(InstallTask *t, int lock) {
    json_object *record = t->record ? json_object_get(t->record) : begin_record(t);

    if (!task_allocated(t, json_put(t->result, "record", record)) ||
        !(t->spec.ecosystem == ECOSYSTEM_NPM ? npm_install : uv_install)(t, record))
        return false;
    if (json_get_bytes(record, "command").size >= SANDBOX_COMMAND_MAX)
        return task_fail(t, "its program's name is too long");

    int r = publish(t, record, lock);
    return r == 0 || task_fail(t, "%s: %s", json_get_string(t->order, "folder"), strerror(-r));
}

static bool work_in_draft(InstallTask *t, bool installs) {
    const char *folder = json_get_string(t->order, "folder");

    if (!read_entry(t))
        return false;

    AUTO_CLOSE int lock = make_draft(t, folder);
    if (lock < 0)
        return task_fail(t, "%s: %s", folder, strerror(-lock));

    bool ok = installs ? install(t, lock)
                       : (t->spec.ecosystem == ECOSYSTEM_NPM ? npm_find_newest : uv_find_newest)(t);
    path_remove_tree(t->draft);
    return ok;
}

int main(int argc, char **argv) {
    CLEANUP(task_clear) InstallTask t = {.result = json_object_new_object(), .began = clock_now()};
    AUTO_BUFFER Buffer text = {0};

    log_open(INSTALL_PROGRAM, false);
    if (isatty(STDIN_FILENO) || buffer_read_fd(&text, STDIN_FILENO, ORDER_MAX) < 0 ||
        !(t.order = json_parse(buffer_slice(&text))) || !t.result) {
        fputs(INSTALL_PROGRAM " is started by mcp-relay-pool, not by hand\n", stderr);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_DUMPABLE, 0);
    /* It ends when the pool closes its output, but removes its draft first. */
    signal(SIGPIPE, SIG_IGN);
    if (nice(BACKGROUND_NICENESS) < 0)
        log_errno(-errno, "nice");

    Slice action = json_get_bytes(t.order, "action");
    bool ok = slice_is(action, "sweep")   ? sweep(&t)
              : slice_is(action, "adopt") ? adopt_all(&t)
                                          : work_in_draft(&t, slice_is(action, "install"));
    if (ok) {
        json_object_object_del(t.result, "error");
    } else {
        json_object_object_del(t.result, "record");
        if (!*json_get_string(t.result, "error"))
            task_fail(&t, "the installer's answer cannot be read");
    }
    puts(json_object_to_json_string_ext(t.result, JSON_C_TO_STRING_PLAIN));
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
