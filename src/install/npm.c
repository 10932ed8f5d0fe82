#include <stdio.h>

#include "install/ecosystems.h"
#include "install/git.h"
#include "install/step.h"
#include "install/trust.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/contract/keeper.h"

#define NO_CHILDREN SETTINGS_DIR "/no-children.js"
#define CHILD_REFUSED "mcp-relay: no program is started during a download"
#define WARM_DIR SOURCES_DIR "/warm"
#define FAILED_DIR " path " SANDBOX_PACKAGE "/"
#define FAILED_OPTIONALS_MAX 20

static const char *const lock_files[] = {"package.json", "package-lock.json"};

/* These override the operator's npmrc, whose values are not meant for this directory. */
static char *const fixed_options[] = {"--global=false",
                                      "--package-lock=true",
                                      "--omit-lockfile-registry-resolved",
                                      "--save",
                                      "--save-exact",
                                      "--bin-links",
                                      "--no-audit",
                                      "--no-fund",
                                      "--no-update-notifier",
                                      "--no-progress",
                                      "--logs-max=0",
                                      "--loglevel=http",
                                      NULL};

/*
 * Stops npm from starting child processes: even with --ignore-scripts, it runs the "prepare" script
 * of a git dependency.
 */
static bool begin_download(InstallTask *t) {
    static const char script[] = "require('child_process').ChildProcess.prototype.spawn = () => {\n"
                                 "  console.error('" CHILD_REFUSED "');\n"
                                 "  process.exit(1);\n"
                                 "};\n";

    return trust_set(t, TRUST_CREDENTIALS) &&
           install_task_write_file(t, NO_CHILDREN, slice_of(script)) &&
           install_task_allocated(t, strv_env_put(&t->env, "NODE_OPTIONS=--require " SANDBOX_PACKAGE
                                                           "/" NO_CHILDREN) == 0);
}

/* `words` come first, and `operands` after "--". */
static bool npm(InstallTask *t, const char *label, char *const *words, char *const *operands) {
    AUTO_STRV char **argv = NULL;
    DateText cutoff = install_task_cutoff(t);
    bool is_rebuild = strcmp(words[0], "rebuild") == 0;
    char before[64];

    snprintf(before, sizeof before, "--before=%s", cutoff.text);

    int r = strv_extend(&argv, (char *[]){t->installer, "--prefix=" SANDBOX_PACKAGE, NULL})
        ?: strv_extend(&argv, fixed_options) ?: strv_extend(&argv, t->options)
        ?: strv_extend(&argv, words);
    if (r == 0 && *cutoff.text)
        r = strv_push(&argv, slice_of(before));
    if (r == 0 && !is_rebuild)
        r = strv_push(&argv, t->trust == TRUST_CREDENTIALS ? SLICE("--ignore-scripts")
                                                           : SLICE("--prefer-offline"));
    return install_task_allocated(t, r == 0 && strv_push(&argv, SLICE("--")) == 0) &&
           step_run(t, &(InstallStep){label, argv, operands, .has_cache = !is_rebuild});
}

static json_object *read_manifest(InstallTask *t, const char *name) {
    AUTO_BUFFER Buffer path = {0}, text = {0};

    buffer_printf(&path, "%s%s%spackage.json", name ? "node_modules/" : "", name ?: "",
                  name ? "/" : "");
    return install_task_read_file(t, buffer_string(&path), &text)
               ? jtree_parse(text_skip_bom(buffer_slice(&text)))
               : NULL;
}

static bool write_locks(InstallTask *t) {
    json_object *locks = jtree_member(t->record, "locks", json_type_object);

    install_task_remove(t, "node_modules");
    install_task_remove(t, lock_files[1]);
    for (size_t i = 0; locks && i < ELEMENTSOF(lock_files); i++)
        if (!install_task_write_file(t, lock_files[i], jtree_get_bytes(locks, lock_files[i])))
            return false;
    return locks || install_task_write_file(t, lock_files[0], SLICE("{\"private\": true}\n"));
}

/* The main package is installed first and alone, so that we learn its name from package.json. */
static bool add_packages(InstallTask *t, char **packages, json_object *record) {
    const char *label = t->trust == TRUST_CODE ? "downloading and building" : "downloading";

    if (!write_locks(t))
        return false;
    if (t->record)
        return npm(t, label, (char *[]){"ci", NULL}, NULL);
    if (!npm(t, label, (char *[]){"install", NULL}, (char *[]){packages[0], NULL}))
        return false;

    AUTO_JTREE json_object *root = read_manifest(t, NULL);
    json_object *dependencies = jtree_member(root, "dependencies", json_type_object);
    if (!dependencies || json_object_object_length(dependencies) != 1)
        return install_task_fail(t, "npm has not said which package it has installed");
    json_object_object_foreach(dependencies, name, unused) {
        (void)unused;
        jtree_put_bytes(record, "name", slice_of(name));
    }
    return !packages[1] || npm(t, label, (char *[]){"install", NULL}, packages + 1);
}

/* Chooses the command as npx does. */
static const char *choose_command(json_object *manifest) {
    const char *name = jtree_get_string(manifest, "name"), *first = NULL;
    json_object *bin = jtree_member(manifest, "bin", json_type_object);
    bool are_all_the_same = true;

    name = strchr(name, '/') ? strchr(name, '/') + 1 : name;
    if (!bin)
        return jtree_get_bytes(manifest, "bin").data ? name : NULL;
    json_object_object_foreach(bin, command, file) {
        first = first ?: command;
        are_all_the_same &= json_object_equal(file, json_object_object_get(bin, first));
    }
    return are_all_the_same ? first : jtree_get_bytes(bin, name).data ? name : NULL;
}

static bool describe(InstallTask *t, json_object *record) {
    AUTO_JTREE json_object *manifest = read_manifest(t, jtree_get_string(record, "name"));
    const char *command = t->spec.command ?: choose_command(manifest);
    json_object *locks = jtree_add_object(record, "locks");

    if (!manifest)
        return install_task_fail(t, "its package.json cannot be read");
    if (!command)
        return install_task_fail(
            t, "%s has no one program to run; name it, as in \"npx -p %s PROGRAM\"",
            jtree_get_string(record, "name"), t->spec.package);
    jtree_put_bytes(record, "command", slice_of(t->spec.command ?: basename(command)));
    jtree_put_text(record, "version", jtree_get_bytes(manifest, "version"));
    for (size_t i = 0; i < ELEMENTSOF(lock_files); i++) {
        AUTO_BUFFER Buffer text = {0};

        if (!install_task_read_file(t, lock_files[i], &text) ||
            !install_task_allocated(t, jtree_put_bytes(locks, lock_files[i], buffer_slice(&text))))
            return false;
    }
    return true;
}

/* The URLs in the lock files may hold credentials. */
static bool censor_locks(InstallTask *t) {
    AUTO_BUFFER Buffer text = {0};

    install_task_remove(t, lock_files[1]);
    install_task_remove(t, "node_modules/.package-lock.json");
    if (!install_task_read_file(t, lock_files[0], &text))
        return false;
    install_task_redact_urls(t, &text);
    return install_task_write_file(t, lock_files[0], buffer_slice(&text));
}

/* A build has no credentials, so what it needs from a private registry must be in the cache. */
static void fill_cache(InstallTask *t, char **packages) {
    for (char **package = packages; t->has_credentials && *package; package++) {
        AUTO_BUFFER Buffer manifest = {0};
        AUTO_FREE char *repository = MATCHES_ANY(*package, "git+file://*")
                                         ? strndup(*package + 11, strcspn(*package + 11, "#"))
                                         : NULL;

        buffer_printf(&manifest, "%s:package.json",
                      strchr(*package, '#') ? strchr(*package, '#') + 1 : "HEAD");
        if (!repository)
            npm(t, "downloading", (char *[]){"cache", "add", NULL}, (char *[]){*package, NULL});
        else if (step_run(t, &(InstallStep){"downloading",
                                            (char *[]){"git", "--git-dir", repository, "cat-file",
                                                       "blob", manifest.data, NULL}}) &&
                 install_task_write_file(t, WARM_DIR "/package.json", buffer_slice(&t->output)))
            npm(t, "downloading",
                (char *[]){"install", "--prefix=" SANDBOX_PACKAGE "/" WARM_DIR, NULL}, NULL);
        install_task_remove(t, WARM_DIR);
    }
}

static bool censor_packages(InstallTask *t, char **packages) {
    for (char **package = packages; *package; package++) {
        Buffer text = {0};

        buffer_append(&text, slice_of(*package));
        install_task_redact_urls(t, &text);
        free(*package);
        if (!install_task_allocated(t, (*package = buffer_take(&text))))
            return false;
    }
    return true;
}

/* Returns the directory of the dependency whose script has just failed, if that is optional. */
static char *find_failed_optional(InstallTask *t, json_object *record) {
    json_object *locks = jtree_member(t->record ?: record, "locks", json_type_object);
    AUTO_JTREE json_object *lock = jtree_parse(jtree_get_bytes(locks, lock_files[1]));
    const char *line = strstr(buffer_string(&t->errors), FAILED_DIR);
    AUTO_FREE char *dir =
        line ? strndup(line + strlen(FAILED_DIR), strcspn(line + strlen(FAILED_DIR), "\n")) : NULL;
    json_object *package =
        jtree_member(jtree_member(lock, "packages", json_type_object), dir ?: "", json_type_object);

    return json_object_get_boolean(jtree_member(package, "optional", json_type_boolean))
               ? TAKE_PTR(dir)
               : NULL;
}

/* "npm install" skips an optional dependency that fails to build, but "npm rebuild" gives up. */
static bool run_scripts(InstallTask *t, json_object *record) {
    const char *label = "running install scripts";

    for (int n = 0; !npm(t, label, (char *[]){"rebuild", NULL}, NULL); n++) {
        AUTO_FREE char *dir = n < FAILED_OPTIONALS_MAX ? find_failed_optional(t, record) : NULL;

        if (!dir || !step_run(t, &(InstallStep){label, (char *[]){"rm", "-r", "--", dir, NULL}}))
            return false;
    }
    return true;
}

bool npm_install(InstallTask *t, json_object *record) {
    const char *wanted = jtree_get_bytes(t->order, "version").data ?: t->spec.version;
    AUTO_BUFFER Buffer version = {0};
    AUTO_STRV char **packages = NULL;

    if (wanted)
        buffer_printf(&version, "@%s", wanted);
    if (!begin_download(t) || !git_localize(t, buffer_string(&version), &packages))
        return false;
    if (!git_is_needed(t) && add_packages(t, packages, record))
        return (t->record || describe(t, record)) && censor_locks(t) && trust_set(t, TRUST_CODE) &&
               run_scripts(t, record);
    if (!git_is_needed(t) && !step_stderr_contains(t, CHILD_REFUSED))
        return false;

    fill_cache(t, packages);
    return trust_set(t, TRUST_CODE) && censor_packages(t, packages) &&
           add_packages(t, packages, record) && (t->record || describe(t, record));
}

static json_object *view(InstallTask *t, const char *package, const char *field) {
    if (!npm(t, "asking the registry", (char *[]){"view", "--json", NULL},
             (char *[]){(char *)package, (char *)field, NULL}))
        return NULL;
    /* The output may be a bare JSON string, ended by a newline. */
    return jtree_parse(buffer_slice(&t->output));
}

/* Returns the latest of `versions` that was published by `cutoff`, and is not after `limit`. */
static const char *find_latest(json_object *versions, json_object *times, const char *cutoff,
                               const char *limit) {
    const char *latest = NULL;

    JTREE_FOREACH(item, versions) {
        const char *version = json_object_get_string(item),
                   *time = jtree_get_string(times, version);

        if ((!*cutoff || (*time && strncmp(time, cutoff, strlen(cutoff) - 1) <= 0)) &&
            (!limit || strcmp(version, limit) == 0 ||
             (!strchr(version, '-') && package_version_is_later(limit, version))) &&
            (!latest || package_version_is_later(version, latest)))
            latest = version;
    }
    return latest;
}

static json_object *as_list(json_object *value) {
    json_object *list =
        json_object_is_type(value, json_type_string) ? json_object_new_array() : NULL;

    return list && jtree_append(list, value) ? list : list ? NULL : value;
}

bool npm_find_newest(InstallTask *t) {
    const char *wanted = package_spec_exact_version(&t->spec) ? NULL : t->spec.version;
    bool is_tag = !wanted || (!MATCHES_ANY(wanted, "[0-9^~<>=*]*", "v[0-9]*", "x"));
    DateText cutoff = install_task_cutoff(t);
    AUTO_BUFFER Buffer package = {0};

    buffer_printf(&package, "%s@%s", t->spec.package, wanted ?: "latest");
    /* We apply the cutoff ourselves, since npm treats a version of unknown age as old. */
    json_object_object_del(t->order, "before");
    if (!install_task_allocated(t, !package.failed) || !begin_download(t))
        return false;

    AUTO_JTREE json_object *fitting = as_list(view(t, package.data, "version"));
    AUTO_JTREE json_object *times =
        fitting && *cutoff.text ? view(t, t->spec.package, "time") : NULL;
    AUTO_JTREE json_object *all =
        times && is_tag ? as_list(view(t, t->spec.package, "versions")) : NULL;
    const char *tagged = find_latest(fitting, NULL, "", NULL);

    if (!fitting)
        return false;
    jtree_put_text(t->result, "version",
                   slice_of(find_latest(all ?: fitting, times, cutoff.text, all ? tagged : NULL)));
    return true;
}
