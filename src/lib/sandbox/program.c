#include "lib/sandbox/program.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "lib/base/buffer.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/sandbox/system-files.h"

/* How far above a script its package.json or pyproject.toml may be. */
#define PROJECT_DEPTH_MAX 3
#define LINKS_MAX 40

typedef struct ProgramSearch {
    const Program *program;
    char ***paths;
    int error;
} ProgramSearch;

static char *join(ProgramSearch *s, const char *dir, const char *name) {
    char *path = path_join(dir, name);

    s->error = path ? s->error : -ENOMEM;
    return path;
}

static bool has(ProgramSearch *s, const char *dir, const char *name) {
    AUTO_FREE char *path = join(s, dir, name);

    return path && access(path, F_OK) == 0;
}

static void add(ProgramSearch *s, const char *dir, const char *name) {
    AUTO_FREE char *path = join(s, dir, name);

    if (path && !path_is_within_any(path, system_dirs) && !sandbox_shows(path, *s->paths) &&
        !path_is_within_any(path, s->program->writable) && access(path, F_OK) == 0)
        s->error = s->error ?: strv_push(s->paths, slice_of(path));
}

/* Truncates the path to its parent directory, and returns the last component. */
static const char *cut_name(char *path) {
    char *slash = strrchr(path, '/');

    if (!slash)
        return "";
    *slash = '\0';
    return slash + 1;
}

/* An npm workspace keeps its packages' modules in a parent directory. Modifies `dir`. */
static void add_workspace_modules(ProgramSearch *s, char *dir) {
    for (int i = 0; i < PROJECT_DEPTH_MAX && *cut_name(dir) && *dir; i++)
        if (has(s, dir, "package.json"))
            add(s, dir, "node_modules");
}

static void add_installed_parts(ProgramSearch *s, const char *prefix) {
    static const char *const parts[] = {
        "bin", "lib", "lib64", "libexec", "pyvenv.cfg", "ssl/cacert.pem", "ssl/cert.pem"};

    for (size_t i = 0; *prefix && i < ELEMENTSOF(parts); i++)
        add(s, prefix, parts[i]);
}

/* A virtual environment names the bin directory of the Python that it was created from. */
static void add_base_of_venv(ProgramSearch *s, const char *prefix) {
    AUTO_FREE char *path = join(s, prefix, "pyvenv.cfg");
    AUTO_CLOSE int fd = path && !path_is_within_any(path, s->program->writable)
                            ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                            : -1;
    AUTO_BUFFER Buffer text = {0};

    if (fd >= 0)
        buffer_read_fd(&text, fd, 64 * KIB);
    for (Slice rest = buffer_slice(&text), line; slice_split(&rest, '\n', &line);) {
        AUTO_FREE char *home =
            slice_eat(&line, SLICE("home = ")) ? slice_dup(slice_trim(line)) : NULL;

        if (home && home[0] == '/' && strcmp(cut_name(home), "bin") == 0)
            add_installed_parts(s, home);
    }
}

static bool add_project(ProgramSearch *s, const char *file) {
    const char *home = strv_env_get(s->program->env, SLICE("HOME")) ?: "/";
    AUTO_FREE char *dir = join(s, NULL, file);

    for (int i = 0; dir && i < PROJECT_DEPTH_MAX; i++) {
        cut_name(dir);
        if (!*dir || path_is_within(home, dir))
            break;
        if (has(s, dir, "package.json") || has(s, dir, "pyproject.toml") ||
            has(s, dir, "requirements.txt")) {
            add(s, NULL, dir);
            add_workspace_modules(s, dir);
            return true;
        }
    }
    return false;
}

/* The install prefix may be ~/.local or a home, so only the parts that hold programs are opened. */
static void add_with_installation(ProgramSearch *s, const char *file) {
    static const char modules[] = "/node_modules";
    AUTO_FREE char *above = join(s, NULL, file);
    const char *found = strstr(file, "/node_modules/");

    if (!above)
        return;
    if (found) {
        above[found - file + strlen(modules)] = '\0';
        add(s, NULL, above);
        return;
    }
    cut_name(above);

    const char *dir = cut_name(above);
    /* The shims of pyenv, asdf and mise run what is installed beside them. */
    if (strcmp(dir, "shims") == 0 && MATCHES_ANY(above, "*env", "*asdf", "*/mise"))
        add(s, NULL, above);
    if (*above && strcmp(dir, "bin") == 0) {
        add_installed_parts(s, above);
        add_base_of_venv(s, above);
    }
    if (!add_project(s, file))
        add(s, NULL, file);
}

/* Resolves one level of a symlink. Returns NULL if it is not a symlink. */
static char *follow(const char *link) {
    AUTO_FREE char *dir = strdup(link), *whole = NULL;
    char target[PATH_MAX] = "";

    if (!dir || readlink(link, target, sizeof target - 1) < 0)
        return NULL;
    cut_name(dir);
    return (whole = path_join(*dir ? dir : "/", target)) ? path_normalize(whole) : NULL;
}

/* Returns true if `name` is a regular file that is safe to inspect. */
static bool add_file(ProgramSearch *s, const char *name) {
    AUTO_FREE char *whole = join(s, s->program->cwd, name);
    AUTO_FREE char *path = whole ? path_normalize(whole) : NULL, *real = NULL;
    struct stat st;

    if (!path || path_is_within_any(path, s->program->writable) || !(real = realpath(path, NULL)) ||
        stat(real, &st) < 0 || !S_ISREG(st.st_mode))
        return false;
    if (!path_is_within_any(real, system_dirs))
        add_with_installation(s, real);
    for (int i = 0; i < LINKS_MAX && path && !path_is_within_any(path, s->program->writable); i++) {
        AUTO_FREE char *step = TAKE_PTR(path);

        if (!path_is_within_any(step, system_dirs))
            add_with_installation(s, step);
        path = follow(step);
    }
    return true;
}

static char *add_command(ProgramSearch *s, const char *command) {
    AUTO_FREE char *path = NULL;

    path_find_command(command, strv_env_get(s->program->env, SLICE("PATH")), s->program->cwd,
                      &path);
    return path && add_file(s, path) ? TAKE_PTR(path) : NULL;
}

static void add_interpreter(ProgramSearch *s, const char *script) {
    AUTO_CLOSE int fd = open(script, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char line[256] = "", *rest;

    if (fd < 0 || read(fd, line, sizeof line - 1) < 2 || strncmp(line, "#!", 2) != 0)
        return;
    line[strcspn(line, "\n")] = '\0';

    const char *word = strtok_r(line + 2, " \t", &rest);
    while (word && MATCHES_ANY(word, "*/env", "-*"))
        word = strtok_r(NULL, " \t", &rest);
    if (word)
        free(add_command(s, word));
}

/* Adds the first argument that is a script or a package. */
static void add_script(ProgramSearch *s, char *const *argv) {
    bool is_interpreter =
        MATCHES_ANY(basename(argv[0]), "node", "python*", "sh", "?ash", "perl", "ruby");

    for (size_t i = 1; argv[i]; i++) {
        const char *name =
            argv[i][0] == '-' && strchr(argv[i], '=') ? strchr(argv[i], '=') + 1 : argv[i];

        if (((i == 1 && is_interpreter) ||
             MATCHES_ANY(name, "*.[jt]s", "*.[cm]js", "*.py", "*.jar", "*.rb", "*.php", "*.sh",
                         "*.whl", "*.tgz")) &&
            add_file(s, name))
            return;
    }
}

int program_list_files(const Program *program, char ***paths) {
    static const char *const certificates[] = {"SSL_CERT_FILE", "SSL_CERT_DIR",
                                               "NODE_EXTRA_CA_CERTS", "CURL_CA_BUNDLE",
                                               "REQUESTS_CA_BUNDLE"};
    ProgramSearch s = {program, .paths = paths};
    AUTO_FREE char *command = add_command(&s, program->argv[0]);

    if (command)
        add_interpreter(&s, command);
    /* uvx is only a launcher for uv, which it finds in its own directory. */
    if (command && strcmp(basename(command), "uvx") == 0)
        free(add_command(&s, "uv"));
    add_script(&s, program->argv);
    for (size_t i = 0; i < ELEMENTSOF(certificates); i++) {
        const char *value = strv_env_get(program->env, slice_of(certificates[i]));

        if (value && value[0] == '/' && !path_is_within(value, "/etc/ssl/certs"))
            add(&s, NULL, value);
    }
    return s.error;
}
