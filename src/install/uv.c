#include <ctype.h>
#include <stdio.h>

#include "install/ecosystems.h"
#include "install/git.h"
#include "install/step.h"
#include "install/trust.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/contract/keeper.h"
#include "lib/http/url.h"

#define MAIN_FILE SOURCES_DIR "/main.in"
#define OTHERS_FILE SOURCES_DIR "/others.in"
#define LOCK_NAME "requirements.txt"
#define PYTHON SANDBOX_PACKAGE "/bin/python"
#define TOO_OLD "does not satisfy Python"

static bool uv(InstallTask *t, const char *label, char *const *words) {
    bool is_venv = strcmp(words[0], "venv") == 0,
         is_compile = !is_venv && strcmp(words[1], "compile") == 0;
    AUTO_STRV char **more = NULL;
    DateText cutoff = install_task_cutoff(t);
    int r = strv_extend(&more, words);

    for (char **option = t->options; r == 0 && option && *option; option++) {
        Slice word = slice_of(*option);

        if (is_venv ? MATCHES_ANY(*option, "--offline", "--*python*", "--*-tls", "--*-certs")
                    : !slice_eat(&word, SLICE("--with-requirements=")) || is_compile)
            r = strv_push(&more, word);
    }
    if (r == 0 && is_compile && *cutoff.text)
        r = strv_extend(&more, (char *[]){"--exclude-newer", cutoff.text, NULL});
    /* To learn what a source distribution needs, uv runs its code. */
    if (r == 0 && !is_venv && t->trust == TRUST_CREDENTIALS && !strv_contains(more, "--no-build"))
        r = strv_push(&more, SLICE("--no-build"));
    return install_task_allocated(t, r == 0) &&
           step_run(t, &(InstallStep){label, (char *[]){t->installer, NULL}, more,
                                      .has_cache = t->trust == TRUST_CREDENTIALS});
}

static bool make_environment(InstallTask *t, const char *python) {
    install_task_remove(t, "bin");
    install_task_remove(t, "lib");
    return uv(t, "preparing Python",
              (char *[]){"venv", "--quiet", "--no-project", "--allow-existing", SANDBOX_PACKAGE,
                         python ? "--python" : NULL, (char *)python, NULL});
}

static bool write_inputs(InstallTask *t, char *const *packages) {
    AUTO_BUFFER Buffer first = {0}, others = {0};

    for (char *const *package = packages; *package; package++) {
        Buffer *out = package == packages ? &first : &others;

        /* Use a file:// URL: the lock names a package at a URL, but not one at a path. */
        if (**package == '/') {
            buffer_append(out, SLICE("file://"));
            url_write_path(out, slice_of(*package));
        } else
            buffer_append(out, slice_of(*package));
        buffer_append_char(out, '\n');
    }
    if (t->trust == TRUST_CODE) {
        install_task_redact_urls(t, &first);
        install_task_redact_urls(t, &others);
    }
    return install_task_write_file(t, MAIN_FILE, buffer_slice(&first)) &&
           install_task_write_file(t, OTHERS_FILE, buffer_slice(&others));
}

static bool resolve_once(InstallTask *t, const char *python) {
    return make_environment(t, python) &&
           uv(t, "resolving",
              (char *[]){"pip", "compile", "--python", PYTHON, "--generate-hashes", "--no-header",
                         MAIN_FILE, OTHERS_FILE, NULL});
}

/* Leaves the lock in the task's `output`. Like uvx, retries with a later Python if needed. */
static bool resolve(InstallTask *t, char *const *packages) {
    if (!write_inputs(t, packages))
        return false;
    if (resolve_once(t, t->spec.python))
        return true;

    const char *bound = t->spec.python ? NULL : strstr(buffer_string(&t->errors), TOO_OLD ">=");
    AUTO_FREE char *python =
        bound ? strndup(bound + strlen(TOO_OLD), strspn(bound + strlen(TOO_OLD), ">=0123456789."))
              : NULL;
    return python && resolve_once(t, python);
}

/* Returns the line of the lock whose comment says that it comes from MAIN_FILE. */
static Slice find_main(Slice lock) {
    Slice requirement = SLICE_NONE;

    for (Slice line; slice_split(&lock, '\n', &line);)
        if (line.size > 0 && !strchr(" #", line.data[0]))
            requirement = line;
        else if (memmem(line.data, line.size, MAIN_FILE, strlen(MAIN_FILE)))
            return requirement;
    return SLICE_NONE;
}

static Slice take_word(Slice *text, const char *ends) {
    size_t size = 0;

    while (size < text->size && !strchr(ends, text->data[size]))
        size++;
    return slice_take(text, size);
}

static bool is_same_name(const char *a, const char *b) {
    for (; *a && *b; a++, b++)
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b) &&
            !(strchr("-_.", *a) && strchr("-_.", *b)))
            return false;
    return *a == *b;
}

/* An installed package has a directory NAME-VERSION.dist-info in lib/pythonX.Y/site-packages. */
static void describe_installed(InstallTask *t, json_object *record) {
    AUTO_STRV char **pythons = NULL, **installed = NULL;
    AUTO_FREE char *lib = install_task_locate(t, "lib"), *packages = NULL;
    AUTO_BUFFER Buffer below = {0};

    path_list_dir(lib ?: "", "", &pythons);
    if (!pythons || !MATCHES_ANY(*pythons, "python3.*"))
        return;
    jtree_put_text(record, "python", slice_of(*pythons + strlen("python")));
    buffer_printf(&below, "lib/%s/site-packages", *pythons);
    packages = install_task_locate(t, buffer_string(&below));
    path_list_dir(packages ?: "", ".dist-info", &installed);
    for (char **name = installed; name && *name; name++) {
        char *dash = strrchr(*name, '-');

        if (!dash)
            continue;
        *dash = '\0';
        if (is_same_name(*name, jtree_get_string(record, "name")))
            jtree_put_text(record, "version", slice_of(dash + 1));
    }
}

static bool describe(InstallTask *t, json_object *record) {
    const char *lock = jtree_get_string(jtree_member(record, "locks", json_type_object), LOCK_NAME);
    Slice requirement = find_main(slice_of(lock)), name = take_word(&requirement, " =@[;"),
          written = slice_of(t->spec.package);
    Slice command = t->spec.command    ? slice_of(t->spec.command)
                    : t->spec.is_named ? take_word(&written, "[")
                                       : name;
    AUTO_BUFFER Buffer program = {0};

    jtree_put_text(record, "name", name);
    jtree_put_bytes(record, "command", command);
    describe_installed(t, record);
    if (!*jtree_get_string(record, "version"))
        return install_task_fail(t, "uv has not said which package it has installed");
    buffer_printf(&program, "bin/%.*s", SLICE_ARGS(command));

    AUTO_FREE char *found = install_task_locate(t, buffer_string(&program));
    return found || t->spec.command ||
           install_task_fail(t,
                             "%.*s has no program of its own name; give one, as in \"uvx --from %s "
                             "PROGRAM\"",
                             SLICE_ARGS(name), t->spec.package);
}

static bool prepare(InstallTask *t, char *const *packages, json_object *record) {
    /* If the recorded Python is missing, use any other, since the lock still applies. */
    if (t->record)
        return make_environment(t, t->spec.python ?: jtree_get_bytes(record, "python").data) ||
               (!t->spec.python && make_environment(t, NULL));
    return resolve(t, packages) &&
           install_task_allocated(t, jtree_put_bytes(jtree_add_object(record, "locks"), LOCK_NAME,
                                                     buffer_slice(&t->output)));
}

static bool add_packages(InstallTask *t, char *const *packages, json_object *record) {
    AUTO_BUFFER Buffer lock = {0};

    if (!prepare(t, packages, record))
        return false;
    buffer_append(&lock,
                  jtree_get_bytes(jtree_member(record, "locks", json_type_object), LOCK_NAME));
    if (t->trust == TRUST_CODE)
        install_task_redact_urls(t, &lock);

    /* Use a top-level name: by now a build may have replaced any directory with a symlink. */
    bool ok = install_task_write_file(t, "." LOCK_NAME, buffer_slice(&lock)) &&
              uv(t, "downloading",
                 (char *[]){"pip", "install", "--python", PYTHON, "--no-deps", "--requirements",
                            "." LOCK_NAME, NULL});
    install_task_remove(t, "." LOCK_NAME);
    return ok;
}

typedef bool (*Work)(InstallTask *t, char *const *packages, json_object *record);

static bool needs_build(const InstallTask *t) {
    return step_stderr_contains(t, "--no-build") || step_stderr_contains(t, "no usable wheels") ||
           step_stderr_contains(t, "is disabled");
}

/*
 * Under TRUST_CREDENTIALS uv takes only wheels, which may be of older versions. So that is tried
 * only if there are credentials, and TRUST_CODE is used if there are none or a build is needed.
 */
static bool work_with_least_trust(InstallTask *t, const char *version, Work work,
                                  json_object *record) {
    AUTO_STRV char **packages = NULL;

    if (!trust_set(t, TRUST_CREDENTIALS) || !git_localize(t, version, &packages))
        return false;
    if (t->has_credentials && !git_is_needed(t)) {
        if (work(t, packages, record))
            return true;
        if (!needs_build(t))
            return false;
    }
    install_task_remove(t, MAIN_FILE);
    if (trust_set(t, TRUST_CODE) && work(t, packages, record))
        return true;

    AUTO_FREE char *error = strdup(jtree_get_string(t->result, "error"));
    return t->has_credentials && error &&
           install_task_fail(t, "%s. It has to be built, and a build gets no credentials", error);
}

bool uv_install(InstallTask *t, json_object *record) {
    const char *chosen = jtree_get_bytes(t->order, "version").data;
    AUTO_BUFFER Buffer version = {0};
    AUTO_FREE char *link = path_join(t->files, "bin/python"), *runtime = NULL;

    buffer_printf(&version, "%s%s", chosen ? "==" : "", chosen ?: t->spec.version ?: "");
    if (!work_with_least_trust(t, buffer_string(&version), add_packages, record) ||
        (!t->record && !describe(t, record)))
        return false;
    json_object_object_del(record, "runtime");
    if (link && (runtime = realpath(link, NULL)))
        jtree_put_bytes(record, "runtime", slice_of(runtime));

    /*
     * Compile under TRUST_CODE, since Python runs a package's .pth files. Compile errors are
     * ignored.
     */
    install_task_remove(t, SOURCES_DIR);
    if (t->trust != TRUST_CODE && !trust_set(t, TRUST_CODE))
        return false;
    step_run(
        t, &(InstallStep){"compiling", (char *[]){PYTHON, "-m", "compileall", "-qq", "lib", NULL}});
    return true;
}

static bool resolve_only(InstallTask *t, char *const *packages, json_object *unused) {
    return resolve(t, packages);
}

bool uv_find_newest(InstallTask *t) {
    const char *bounds = package_spec_exact_version(&t->spec) ? NULL : t->spec.version;

    if (!work_with_least_trust(t, bounds ?: "", resolve_only, NULL))
        /* Not an error if no version is old enough, or the index has no dates. */
        return *install_task_cutoff(t).text && step_stderr_contains(t, "No solution found");

    Slice requirement = find_main(buffer_slice(&t->output));
    take_word(&requirement, "=");
    if (slice_eat(&requirement, SLICE("==")))
        jtree_put_text(t->result, "version", take_word(&requirement, " ;"));
    return true;
}
