#include "lib/config/package-spec.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/contract/keeper.h"
#include "lib/http/url.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define NAME_SIZE_MAX 214

typedef enum OptionKind {
    OPTION_IGNORED,
    OPTION_PASSED,
    /* These take a value. */
    OPTION_IGNORED_VALUE,
    OPTION_PASSED_VALUE,
    OPTION_PASSED_PATH,
    OPTION_PACKAGE,
    OPTION_WITH,
    OPTION_PYTHON,
} OptionKind;

/* `names` is an fnmatch() pattern. Unlisted options are refused: they may change what is run. */
typedef struct Option {
    const char *names;
    OptionKind kind;
    const char *passed_as; /* NULL to keep the name as given */
} Option;

static const Option npx_options[] = {
    {"@(-y|-q|-s|--yes|--quiet|--silent|--verbose|--prefer-o@(ff|n)line|--ignore-existing)",
     OPTION_IGNORED},
    {"--?(no-)@(audit|fund|progress|update-notifier|color)", OPTION_IGNORED},
    {"--@(loglevel|cache)", OPTION_IGNORED_VALUE},
    {"--@(offline|force|legacy-peer-deps|ignore-scripts|?(no-)strict-ssl)", OPTION_PASSED},
    {"--@(registry|@*:registry|before|omit|include|?(https-)proxy)", OPTION_PASSED_VALUE},
    {"--@(userconfig|cafile)", OPTION_PASSED_PATH},
    {"@(-p|--package)", OPTION_PACKAGE},
    {0},
};

static const Option uvx_options[] = {
    {"@(-+([qvnU])|--quiet|--verbose|--isolated|--refresh|--upgrade|--reinstall)", OPTION_IGNORED},
    {"--@(no-@(cache|progress|env-file)|compile-bytecode)", OPTION_IGNORED},
    {"--@(color|cache-dir|link-mode|@(refresh|upgrade|reinstall)-package)", OPTION_IGNORED_VALUE},
    {"--@(offline|native-tls|system-certs|no-@(index|build|config|python-downloads)|?(no-)"
     "managed-python)",
     OPTION_PASSED},
    {"--@(index?(-url|-strategy)|default-index|extra-index-url|prerelease|resolution|"
     "exclude-newer|allow-insecure-host|python-preference)",
     OPTION_PASSED_VALUE},
    {"-i", OPTION_PASSED_VALUE, "--index-url"},
    {"@(-f|--find-links)", OPTION_PASSED_PATH, "--find-links"},
    {"@(-c|--constraint?(s))", OPTION_PASSED_PATH, "--constraints"},
    {"--override?(s)", OPTION_PASSED_PATH, "--overrides"},
    {"--@(with-requirements|config-file)", OPTION_PASSED_PATH},
    {"--from", OPTION_PACKAGE},
    {"@(-w|--with)", OPTION_WITH},
    {"@(-p|--python)", OPTION_PYTHON},
    {0},
};

typedef struct Parser {
    PackageSpec *spec;
    const char *cwd;
    Buffer *obstacle;
    bool is_out_of_memory;
} Parser;

static bool fits(const char *text, const char *pattern) {
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static char *keep(Parser *p, char *text) {
    p->is_out_of_memory |= !text;
    return text;
}

/* Takes ownership of `text`. */
static void push(Parser *p, char ***list, char *text) {
    p->is_out_of_memory |= !text || strv_push(list, slice_of(text)) < 0;
    free(text);
}

static bool refuse(Parser *p, const char *word, const char *why) {
    url_write_without_userinfo(p->obstacle, slice_of(word));
    buffer_printf(p->obstacle, " %s", why);
    return false;
}

/* Returns the number of words that name the installer, or 0 if there is none. */
static size_t find_installer(char *const *argv, Ecosystem *ecosystem) {
    const char *program = argv && argv[0] ? basename(argv[0]) : "";

    *ecosystem = MATCHES_ANY(program, "np[mx]") ? ECOSYSTEM_NPM : ECOSYSTEM_PYPI;
    if (MATCHES_ANY(program, "npx", "uvx"))
        return 1;
    if (strcmp(program, "npm") == 0 && argv[1] && MATCHES_ANY(argv[1], "exec", "x"))
        return 2;
    return strcmp(program, "uv") == 0 && slice_is(slice_of(argv[1]), "tool") &&
                   slice_is(slice_of(argv[2]), "run")
               ? 3
               : 0;
}

bool package_spec_is_installer(char *const *argv) {
    return find_installer(argv, &(Ecosystem){0}) > 0;
}

bool package_name_is_valid(Ecosystem ecosystem, const char *name) {
    const char *extras = name + strspn(name, NAME_CHARACTERS);

    if (strlen(name) > NAME_SIZE_MAX)
        return false;
    if (ecosystem == ECOSYSTEM_NPM)
        return fits(name, "?(@+([a-zA-Z0-9._~-])/)[a-zA-Z0-9]*([a-zA-Z0-9._~-])");
    return fits(name, "[a-zA-Z0-9]*") &&
           (!*extras || (*extras == '[' &&
                         strcmp(extras + 1 + strspn(extras + 1, NAME_CHARACTERS ", "), "]") == 0));
}

bool package_version_is_valid(const char *version) {
    return strlen(version) <= 128 && fits(version, "[a-zA-Z0-9]*([a-zA-Z0-9.+!_-])");
}

bool package_is_in_git(Ecosystem ecosystem, const char *package) {
    if (ecosystem == ECOSYSTEM_PYPI)
        return strstr(package, "git+");
    return fits(package, "@(git+*|git://*|git@*|@(github|gitlab|bitbucket):*|*://*.git?(#*))") ||
           fits(package,
                "?(https://github.com/)[a-zA-Z0-9]*([a-zA-Z0-9_-])/+([a-zA-Z0-9._-])?(#*)");
}

static bool is_archive(const char *word) {
    return MATCHES_ANY(word, "*.tgz", "*.tar.gz", "*.tar", "*.whl", "*.zip");
}

static char *locate(Parser *p, const char *word) {
    return keep(p, path_join(strstr(word, "://") ? NULL : p->cwd, word));
}

static char *split_npm(const char *word, char **version) {
    const char *at = strchrnul(word + 1, '@');

    if (*at && at[1] && strcmp(at, "@latest") != 0 && !(*version = strdup(at + 1)))
        return NULL;
    return strndup(word, (size_t)(at - word));
}

/* uvx reads "name@1.2" as "name==1.2". */
static char *split_pypi(const char *word, char **version) {
    const char *end = word + strspn(word, NAME_CHARACTERS);

    if (*end == '[' && strchr(end, ']'))
        end = strchr(end, ']') + 1;

    const char *rest = end + strspn(end, " ");
    if (*rest && strcmp(rest, "@latest") != 0 &&
        asprintf(version, "%s%s", *rest == '@' ? "==" : "", rest + (*rest == '@')) < 0)
        return *version = NULL;
    return strndup(word, (size_t)(end - word));
}

static bool is_version_text(Ecosystem ecosystem, const char *version) {
    return !version ||
           fits(version, ecosystem == ECOSYSTEM_NPM ? "+([a-zA-Z0-9.+_*^~<>=| -])"
                                                    : "[<>=!~]+([a-zA-Z0-9.+_*<>=!~, -])");
}

/* Returns NULL if the word is refused. `version` is set only for a registry name. */
static char *read_package(Parser *p, const char *word, char **version, bool *is_named) {
    Ecosystem ecosystem = p->spec->ecosystem;
    const char *path =
        word + (MATCHES_ANY(word, "file:*") ? MATCHES_ANY(word, "file://*") ? 7 : 5 : 0);

    *is_named = false;
    if (*word == '-' || strpbrk(word, "\r\n") || !*word) {
        refuse(p, word, "is no package");
        return NULL;
    }
    if (is_archive(path) && !strstr(path, "://"))
        return locate(p, path);
    if (package_is_in_git(ecosystem, word) || MATCHES_ANY(word, "*http://*", "*https://*"))
        return keep(p, strdup(word));

    AUTO_FREE char *name =
        keep(p, (ecosystem == ECOSYSTEM_NPM ? split_npm : split_pypi)(word, version));
    if (name && package_name_is_valid(ecosystem, name) && is_version_text(ecosystem, *version)) {
        *is_named = true;
        return TAKE_PTR(name);
    }
    refuse(p, word, "is no package's name, archive or URL");
    return NULL;
}

static bool add_other(Parser *p, const char *word) {
    AUTO_FREE char *version = NULL, *package = read_package(p, word, &version, &(bool){0});
    Buffer text = {0};

    if (!package)
        return false;
    buffer_printf(&text, "%s%s%s", package,
                  version && p->spec->ecosystem == ECOSYSTEM_NPM ? "@" : "", version ?: "");
    push(p, &p->spec->others, buffer_take(&text));
    return true;
}

/* A comma separates two requirements, except within extras or version bounds. */
static bool add_others(Parser *p, const char *list) {
    const char *start = list;
    bool in_extras = false;

    for (const char *c = list;; c++) {
        in_extras = *c == '[' || (in_extras && *c != ']');
        if (*c && (*c != ',' || in_extras || strchr("<>=!~", c[1 + strspn(c + 1, " ")])))
            continue;

        AUTO_FREE char *one = keep(p, slice_dup(slice_trim((Slice){start, (size_t)(c - start)})));
        if (!one || !add_other(p, one))
            return false;
        if (!*c)
            return true;
        start = c + 1;
    }
}

static bool add_package(Parser *p, const char *word) {
    PackageSpec *s = p->spec;

    return s->package ? add_other(p, word)
                      : (s->package = read_package(p, word, &s->version, &s->is_named)) != NULL;
}

static bool take_option(Parser *p, const Option *option, const char *name, const char *value) {
    AUTO_FREE char *path = option->kind == OPTION_PASSED_PATH ? locate(p, value) : NULL;
    Buffer word = {0};

    switch (option->kind) {
    case OPTION_PACKAGE:
        return add_package(p, value);
    case OPTION_WITH:
        return add_others(p, value);
    case OPTION_PYTHON:
        free(p->spec->python);
        return (p->spec->python = keep(p, strdup(value)));
    case OPTION_IGNORED:
    case OPTION_IGNORED_VALUE:
        return true;
    default:
        buffer_printf(&word, "%s%s%s", option->passed_as ?: name, value ? "=" : "",
                      path ?: value ?: "");
        push(p, &p->spec->options, buffer_take(&word));
        return true;
    }
}

/* Moves `*at` past the option and its value. */
static bool read_option(Parser *p, char *const *argv, size_t *at) {
    const Option *option = p->spec->ecosystem == ECOSYSTEM_NPM ? npx_options : uvx_options;
    const char *word = argv[(*at)++], *sign = strchr(word, '='), *value = sign ? sign + 1 : NULL;
    AUTO_FREE char *name = keep(p, strndup(word, strcspn(word, "=")));

    while (name && option->names && !fits(name, option->names))
        option++;
    if (!name || !option->names || strcmp(word, "--yes=false") == 0)
        return refuse(p, name ?: "", "is an option that the relay does not follow");
    if (option->kind >= OPTION_IGNORED_VALUE && !value && !(value = argv[(*at)++]))
        return refuse(p, name, "has no value");
    if (value && strchr(value, KEEPER_MARK_ID[0]))
        return refuse(p, name, "has a value that differs between users or processes");
    return take_option(p, option, name, value);
}

/* npx prefers a package that the project in its working directory has installed. */
static bool is_in_project(Parser *p) {
    AUTO_FREE char *dir = p->cwd ? keep(p, path_normalize(p->cwd)) : NULL;

    for (char *end = dir ? dir + strlen(dir) : NULL; end; end = strrchr(dir, '/')) {
        AUTO_BUFFER Buffer module = {0}, bin = {0};

        *end = '\0';
        buffer_printf(&module, "%s/node_modules/%s", dir, p->spec->package);
        buffer_printf(&bin, "%s/node_modules/.bin/%s", dir, p->spec->package);
        if (access(buffer_string(&module), F_OK) == 0 || access(buffer_string(&bin), F_OK) == 0)
            return true;
    }
    return false;
}

static bool read_operand(Parser *p, const char *word) {
    PackageSpec *s = p->spec;

    if (!word)
        return refuse(p, "a package", "is not named");
    if (strchr(word, KEEPER_MARK_ID[0]))
        return refuse(p, "its package", "differs between users or processes");
    if (s->package)
        return strlen(word) < SANDBOX_COMMAND_MAX ? (s->command = keep(p, strdup(word))) != NULL
                                                  : refuse(p, "its command", "is too long");
    if (s->ecosystem == ECOSYSTEM_PYPI && fits(word, "python?(@*|[0-9]*)"))
        return refuse(p, word, "is no package");
    if (!add_package(p, word))
        return false;
    return s->ecosystem == ECOSYSTEM_NPM && s->is_named && !s->version && is_in_project(p)
               ? refuse(p, word, "is installed in the project at its cwd")
               : true;
}

static bool read_command(Parser *p, char *const *argv) {
    size_t at = find_installer(argv, &p->spec->ecosystem);
    bool is_npm_exec = at == 2, has_dashes = false;

    while (argv[at] && argv[at][0] == '-' && !has_dashes)
        if ((has_dashes = strcmp(argv[at], "--") == 0))
            at++;
        else if (!read_option(p, argv, &at))
            return false;
    if (!read_operand(p, argv[at++]))
        return false;
    /* Unlike npx, npm exec parses options up to "--". */
    if (is_npm_exec && !has_dashes && argv[at] && strcmp(argv[at++], "--") != 0)
        return refuse(p, "npm exec", "needs \"--\" before the server's arguments");
    p->spec->n_words = at;
    return true;
}

int package_spec_parse(char *const *argv, const char *cwd, PackageSpec *spec, Buffer *obstacle) {
    Parser p = {spec, cwd, obstacle};

    if (package_spec_is_installer(argv) && (!read_command(&p, argv) || p.is_out_of_memory))
        package_spec_clear(spec);
    return p.is_out_of_memory || obstacle->failed ? -ENOMEM : 0;
}

void package_spec_clear(PackageSpec *s) {
    free(s->package);
    free(s->version);
    strv_clear(&s->others);
    strv_clear(&s->options);
    free(s->python);
    free(s->command);
    *s = (PackageSpec){0};
}

void package_spec_write_source(Buffer *out, const PackageSpec *s) {
    buffer_printf(out, "%s:", s->ecosystem == ECOSYSTEM_NPM ? "npm" : "pypi");
    url_write_without_userinfo(out, slice_of(s->package));
    for (char **other = s->others; other && *other; other++) {
        buffer_append(out, SLICE(" with "));
        url_write_without_userinfo(out, slice_of(*other));
    }
    if (s->python)
        buffer_printf(out, " on %s", s->python);
    if (s->command)
        buffer_printf(out, " runs %s", s->command);
}

const char *package_spec_exact_version(const PackageSpec *s) {
    if (!s->version)
        return NULL;
    if (s->ecosystem == ECOSYSTEM_NPM)
        return fits(s->version, "+([0-9]).+([0-9]).+([0-9])?([-+]*)") ? s->version : NULL;
    return fits(s->version, "==+([!*,=])") ? s->version + 2 : NULL;
}

bool package_version_is_later(const char *a, const char *b) {
    size_t size_a = strspn(a, "0123456789."), size_b = strspn(b, "0123456789.");
    char release_a[64], release_b[64];

    /* The last dot may belong to the suffix, as in "1.0.dev1". */
    size_a -= size_a > 0 && a[size_a - 1] == '.';
    size_b -= size_b > 0 && b[size_b - 1] == '.';
    snprintf(release_a, sizeof release_a, "%.*s", (int)size_a, a);
    snprintf(release_b, sizeof release_b, "%.*s", (int)size_b, b);

    bool is_a_early = a[size_a] && !MATCHES_ANY(a + size_a, "+*", ".post*"),
         is_b_early = b[size_b] && !MATCHES_ANY(b + size_b, "+*", ".post*");
    return (strverscmp(release_a, release_b) ?: is_b_early - is_a_early ?: strverscmp(a, b)) > 0;
}
