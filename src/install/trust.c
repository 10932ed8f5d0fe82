#include "install/trust.h"

#include <errno.h>
#include <fnmatch.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/document.h"
#include "lib/config/package-variables.h"
#include "lib/contract/keeper.h"
#include "lib/http/host-list.h"

#define HOME SANDBOX_PACKAGE "/" SETTINGS_DIR

/* With their default retries, npm and uv take over a minute to report that a registry is down. */
static char *const usual_variables[] = {
    "npm_config_fetch_retries=2", "npm_config_fetch_retry_mintimeout=200",
    "npm_config_fetch_retry_maxtimeout=1000", "npm_config_fetch_timeout=120000", NULL};

static char *const fixed_variables[] = {
    "HOME=" HOME,
    "TMPDIR=/tmp",
    "NO_COLOR=1",
    "GIT_TERMINAL_PROMPT=0",
    "npm_config_userconfig=" HOME "/npmrc",
    "npm_config_globalconfig=" HOME "/none",
    "XDG_CONFIG_DIRS=" HOME "/system",
    "XDG_CONFIG_HOME=" HOME "/user",
    "UV_PYTHON_INSTALL_DIR=" SANDBOX_PACKAGE "/python",
    "UV_LINK_MODE=copy",
    "UV_NO_PROGRESS=1",
    NULL,
};

typedef struct StepSettings {
    InstallTask *task;
    char **given; /* the pool's variables, overridden by the entry's */
    bool ok;
} StepSettings;

static const char *given(const StepSettings *s, const char *name) {
    for (size_t i = strv_length(s->given); i-- > 0;)
        if (strncasecmp(s->given[i], name, strlen(name)) == 0 && s->given[i][strlen(name)] == '=')
            return s->given[i] + strlen(name) + 1;
    return NULL;
}

/* A registry may be on a private network. A proxy would lead a package's code to all of that. */
static void note_hosts(StepSettings *s, Slice settings) {
    for (Slice line; slice_split(&settings, '\n', &line) || line.size > 0;) {
        AUTO_FREE char *text = slice_dup(slice_trim(line));

        if (!text || *text == '#' || (s->task->trust == TRUST_CODE && strcasestr(text, "proxy")))
            continue;
        for (const char *at = text; (at = strstr(at, "://"));) {
            at += strlen("://");

            AUTO_FREE char *host = strndup(at, strcspn(at, "/?#\"', "));
            if (host && !strchr(host, '*') && !host_list_fault(host))
                s->ok &= install_task_allocated(s->task,
                                                strv_push(&s->task->hosts, slice_of(host)) == 0);
        }
    }
}

/* Notes whether the text holds credentials, and removes them under TRUST_CODE. */
static void censor(StepSettings *s, Buffer *text) {
    AUTO_BUFFER Buffer bare = {0};

    buffer_append(&bare, buffer_slice(text));
    install_task_redact_urls(s->task, &bare);
    note_hosts(s, buffer_slice(&bare));
    s->task->has_credentials |= !slice_equal(buffer_slice(&bare), buffer_slice(text));
    if (s->task->trust == TRUST_CODE) {
        buffer_reset(text);
        buffer_append(text, buffer_slice(&bare));
    }
    s->ok &= install_task_allocated(s->task, !bare.failed && !text->failed);
}

/* Returns true if steps at the current trust may have this setting. */
static bool admits(StepSettings *s, const char *variable) {
    bool is_public = package_variable_is_public(variable);

    s->task->has_credentials |=
        !is_public &&
        strv_find_glob((char *[]){"*auth*=*", "*token*=*", "*password*=*", "*key*=*", NULL},
                       variable, FNM_CASEFOLD);
    return is_public || s->task->trust == TRUST_CREDENTIALS;
}

static void allow_read(StepSettings *s, const char *place) {
    const char *path = place + (MATCHES_ANY(place, "file:///*") ? strlen("file://") : 0);

    if (*path == '/' && !path_is_within(path, "/dev") && access(path, F_OK) == 0)
        s->ok &= install_task_allocated(s->task, strv_push(&s->task->read, slice_of(path)) == 0);
}

static void allow_read_if_path(StepSettings *s, const char *setting) {
    static char *const naming[] = {
        "*cafile=*",    "*certfile=*",           "*keyfile=*", "*nodedir=*",
        "*cainfo=*",    "*find?links=*",         "*index*=*",  "*constraint*=*",
        "*override*=*", "--with-requirements=*", NULL};

    if (strv_find_glob(naming, setting, FNM_CASEFOLD))
        allow_read(s, strchr(setting, '=') + 1);
}

static void add_variables(StepSettings *s) {
    InstallTask *t = s->task;

    s->ok &= install_task_allocated(t, strv_extend(&t->env, usual_variables) == 0);
    for (char **variable = s->given; s->ok && variable && *variable; variable++) {
        AUTO_BUFFER Buffer text = {0};

        if (!package_variable_is_for_installer(*variable) || !admits(s, *variable) ||
            strv_find_glob((char *[]){"npm_config_*config=*", "npm_config_cache=*",
                                      "npm_config_*prefix=*", "UV_CONFIG_FILE=*", NULL},
                           *variable, FNM_CASEFOLD))
            continue;
        buffer_append(&text, slice_of(*variable));
        if (!MATCHES_ANY(*variable, "PATH=*", "USER=*", "LOGNAME=*"))
            censor(s, &text);
        allow_read_if_path(s, *variable);
        s->ok &= install_task_allocated(t, !text.failed && strv_env_put(&t->env, text.data) == 0);
    }
    for (char *const *variable = fixed_variables; *variable; variable++)
        s->ok &= install_task_allocated(t, strv_env_put(&t->env, *variable) == 0);
}

/* An unreadable file is an error: ignoring it would silently select the public registry. */
static void read_settings(StepSettings *s, const char *dir, const char *name, Buffer *text) {
    AUTO_FREE char *path = name && (dir || *name == '/') ? path_join(dir, name) : NULL;
    AUTO_BUFFER Buffer bytes = {0};
    int r = path ? document_read_file(path, DOCUMENT_MAX, &bytes) : -ENOENT;
    AUTO_BUFFER Buffer decoded = {0};

    if (r == 0 && (r = document_decode(buffer_slice(&bytes), &decoded)) == 0)
        buffer_printf(text, "%s\n", buffer_string(&decoded));
    if (r < 0 && r != -ENOENT && r != -ENOTDIR)
        s->ok = install_task_fail(s->task, "%s: %s", path, strerror(-r));
}

static const char *option_value(const InstallTask *t, const char *prefix) {
    for (char **option = t->spec.options; option && *option; option++)
        if (slice_starts_with(slice_of(*option), slice_of(prefix)))
            return *option + strlen(prefix);
    return NULL;
}

/* Expands ${VARIABLE}. npm could, but each variable would then have to be in its environment. */
static void write_expanded(StepSettings *s, Buffer *out, Slice text) {
    for (const char *mark; text.size > 0 && (mark = memmem(text.data, text.size, "${", 2));) {
        Slice name;

        buffer_append(out, slice_take(&text, (size_t)(mark - text.data)));
        text = slice_skip(text, 2);
        slice_split(&text, '}', &name);
        name.size -= name.size > 0 && name.data[name.size - 1] == '?';
        buffer_append(
            out, slice_of(strv_env_get(s->given, name) ?: strv_env_get(s->task->secrets, name)));
    }
    buffer_append(out, text);
}

static void add_npmrc_line(StepSettings *s, Buffer *out, Slice line) {
    AUTO_BUFFER Buffer setting = {0}, as_variable = {0};
    Slice key;

    if (!slice_split(&line, '=', &key) || (key = slice_trim(key)).size == 0 ||
        strchr("#;", key.data[0]))
        return;
    buffer_printf(&setting, "%.*s=", SLICE_ARGS(key));
    write_expanded(s, &setting, slice_trim(line));
    buffer_printf(&as_variable, "npm_config_%s", buffer_string(&setting));
    if (!install_task_allocated(s->task, !as_variable.failed) || !admits(s, as_variable.data)) {
        s->ok &= !as_variable.failed;
        return;
    }
    allow_read_if_path(s, setting.data);
    censor(s, &setting);
    buffer_printf(out, "%s\n", buffer_string(&setting));
}

static void add_npmrc(StepSettings *s, const char *home) {
    AUTO_BUFFER Buffer all = {0}, kept = {0};
    AUTO_FREE char *node = NULL, *real = NULL, *bin = NULL;
    const char *global = given(s, "npm_config_globalconfig"),
               *user = option_value(s->task, "--userconfig=") ?: given(s, "npm_config_userconfig");

    if (path_find_command("node", given(s, "PATH"), NULL, &node) == 0 &&
        (real = realpath(node, NULL)))
        bin = path_dir_of(real);
    read_settings(s, NULL, global ?: "/etc/npmrc", &all);
    read_settings(s, global ? NULL : bin, "../etc/npmrc", &all);
    read_settings(s, home, user ?: ".npmrc", &all);
    for (Slice rest = buffer_slice(&all), line; slice_split(&rest, '\n', &line);)
        add_npmrc_line(s, &kept, line);
    s->ok = s->ok && install_task_write_file(s->task, SETTINGS_DIR "/npmrc", buffer_slice(&kept));
}

static void copy_settings(StepSettings *s, const char *dir, const char *name, const char *to) {
    AUTO_BUFFER Buffer text = {0};

    read_settings(s, dir, name, &text);
    censor(s, &text);
    s->ok = s->ok && (text.size == 0 || install_task_write_file(s->task, to, buffer_slice(&text)));
}

static void add_uv_settings(StepSettings *s, const char *home) {
    const char *own = option_value(s->task, "--config-file=") ?: given(s, "UV_CONFIG_FILE"),
               *base = home ? given(s, "XDG_CONFIG_HOME") : NULL;

    if (!own)
        copy_settings(s, "/etc", "uv/uv.toml", SETTINGS_DIR "/system/uv/uv.toml");
    copy_settings(s, base ?: home,
                  own
                      ?: base ? "uv/uv.toml"
                              : ".config/uv/uv.toml",
                  SETTINGS_DIR "/user/uv/uv.toml");
}

/* git and uv read credentials from .netrc. */
static void add_netrc(StepSettings *s, const char *home) {
    AUTO_BUFFER Buffer text = {0};

    read_settings(s, home, ".netrc", &text);
    s->task->has_credentials |= text.size > 0;
    if (text.size > 0 && s->task->trust == TRUST_CREDENTIALS)
        s->ok &= install_task_write_file(s->task, SETTINGS_DIR "/.netrc", buffer_slice(&text));
}

static void add_arguments(StepSettings *s) {
    InstallTask *t = s->task;

    for (char **option = t->spec.options; option && *option; option++) {
        AUTO_BUFFER Buffer text = {0};

        if (MATCHES_ANY(*option, "--userconfig=*", "--config-file=*"))
            continue;
        buffer_append(&text, slice_of(*option));
        censor(s, &text);
        allow_read_if_path(s, *option);
        s->ok &= install_task_allocated(t, strv_push(&t->options, buffer_slice(&text)) == 0);
    }
    for (size_t i = 0; i <= strv_length(t->spec.others); i++) {
        const char *package = i == 0 ? t->spec.package : t->spec.others[i - 1];

        t->has_credentials |= MATCHES_ANY(package, "*://*:*@*", "http*://*\\?*") &&
                              !package_is_in_git(t->spec.ecosystem, package);
        if (!package_is_in_git(t->spec.ecosystem, package))
            allow_read(s, strstr(package, "file://") ?: package);
    }
}

static bool gather_given(StepSettings *s) {
    AUTO_STRV char **own = NULL;
    bool ok = strv_extend(&s->given, environ) == 0 && jtree_get_strv(s->task->order, "env", &own);

    for (char **variable = own; ok && variable && *variable; variable++) {
        strv_env_remove(s->given, (Slice){*variable, strcspn(*variable, "=")});
        ok = strv_push(&s->given, slice_of(*variable)) == 0;
    }
    return install_task_allocated(s->task, ok);
}

bool trust_set(InstallTask *t, StepTrust trust) {
    const char *home = jtree_get_bytes(t->order, "home").data;
    StepSettings s = {t};

    t->trust = trust;
    strv_clear(&t->env);
    strv_clear(&t->options);
    strv_clear(&t->read);
    strv_clear(&t->hosts);
    install_task_remove(t, SETTINGS_DIR);
    s.ok = gather_given(&s) && install_task_write_file(t, SETTINGS_DIR "/none", SLICE("")) &&
           (trust == TRUST_CODE ||
            install_task_allocated(t, jtree_get_strv(t->order, "read", &t->read)));
    add_variables(&s);
    add_arguments(&s);
    add_netrc(&s, home);
    (t->spec.ecosystem == ECOSYSTEM_NPM ? add_npmrc : add_uv_settings)(&s, home);
    strv_clear(&s.given);
    return s.ok &&
           (trust != TRUST_CODE ||
            install_task_allocated(t, package_variables_put(&t->env, t->spec.ecosystem) == 0));
}
