#include "install/install-task.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/expand.h"
#include "lib/config/server-config.h"
#include "lib/http/url.h"

#define FILE_SIZE_MAX (16 * MIB)
#define SECRET_SIZE_MIN 16

void install_task_clear(InstallTask *t) {
    jtree_unref(&t->order);
    jtree_unref(&t->result);
    package_spec_clear(&t->spec);
    strv_clear(&t->argv);
    strv_clear(&t->secrets);
    strv_clear(&t->env);
    strv_clear(&t->options);
    strv_clear(&t->read);
    strv_clear(&t->hosts);
    free(t->keeper);
    free(t->installer);
    free(t->draft);
    free(t->files);
    buffer_clear(&t->output);
    buffer_clear(&t->errors);
}

/* Leaves .env values that are probably plain settings: whole URLs, paths and short words. */
static void cover_secrets(const InstallTask *t, char *text, size_t size) {
    for (char **secret = t->secrets; secret && *secret; secret++) {
        const char *value = strchr(*secret, '=') + 1;
        size_t n = strlen(value);

        if (*value == '/' || strstr(value, "://") ||
            n < (variable_is_named_as_secret(*secret) ? 4 : SECRET_SIZE_MIN))
            continue;
        for (char *at = text; (at = memmem(at, size - (size_t)(at - text), value, n)); at += n)
            memset(at, '*', n);
    }
}

void install_task_redact_urls(const InstallTask *t, Buffer *text) {
    Buffer bare = {0};

    url_write_without_userinfo(&bare, buffer_slice(text));
    for (char *url = bare.data; url && (url = strstr(url, "://")); url += strlen("://")) {
        char *path = url + strlen("://") + strcspn(url + strlen("://"), "/?\"' \n");
        size_t size = strcspn(path, "\"' \n"), plain = strcspn(path, "?#\"' \n");

        if (!MATCHES_ANY(url, ":///*"))
            cover_secrets(t, path, size);
        if (path[plain] == '?')
            memset(path + plain + 1, '*', strcspn(path + plain + 1, "#\"' \n"));
    }
    buffer_clear(text);
    *text = bare;
}

void install_task_redact(const InstallTask *t, Buffer *text) {
    install_task_redact_urls(t, text);
    if (text->data)
        cover_secrets(t, text->data, text->size);
}

static void put_formatted(const InstallTask *t, json_object *out, const char *key,
                          const char *format, va_list arguments) PRINTF_LIKE(4, 0);

static void put_formatted(const InstallTask *t, json_object *out, const char *key,
                          const char *format, va_list arguments) {
    AUTO_BUFFER Buffer text = {0};
    AUTO_FREE char *formatted = NULL;

    if (vasprintf(&formatted, format, arguments) < 0)
        formatted = NULL;
    buffer_append(&text, slice_of(formatted ?: strerror(ENOMEM)));
    install_task_redact(t, &text);
    jtree_put_text(out, key, buffer_slice(&text));
}

bool install_task_fail(InstallTask *t, const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    put_formatted(t, t->result, "error", format, arguments);
    va_end(arguments);
    return false;
}

bool install_task_allocated(InstallTask *t, bool succeeded) {
    return succeeded || install_task_fail(t, "%s", strerror(ENOMEM));
}

void install_task_tell_progress(InstallTask *t, const char *format, ...) {
    AUTO_JTREE json_object *line = json_object_new_object();
    va_list arguments;

    va_start(arguments, format);
    put_formatted(t, line, "progress", format, arguments);
    va_end(arguments);
    if (line)
        puts(json_object_to_json_string_ext(line, JSON_C_TO_STRING_PLAIN));
    fflush(stdout);
}

char *install_task_locate(const InstallTask *t, const char *name) {
    AUTO_FREE char *path = path_join(t->files, name), *real = path ? realpath(path, NULL) : NULL;

    return real && path_is_within(real, t->files) ? TAKE_PTR(real) : NULL;
}

/* Once a package's code has run, use only top-level names: a subdirectory may now be a symlink. */
bool install_task_write_file(InstallTask *t, const char *name, Slice content) {
    AUTO_FREE char *path = path_join(t->files, name), *dir = path ? strdup(path) : NULL;

    if (!dir)
        return install_task_allocated(t, false);
    *strrchr(dir, '/') = '\0';

    int r = path_make_dirs(dir) ?: path_replace_file(path, content);
    return r == 0 || install_task_fail(t, "%s: %s", path, strerror(-r));
}

bool install_task_read_file(InstallTask *t, const char *name, Buffer *content) {
    AUTO_FREE char *path = install_task_locate(t, name);
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    int r = fd < 0 ? -ENOENT : buffer_read_fd(content, fd, FILE_SIZE_MAX);

    return r == 0 || install_task_fail(t, "the package's %s: %s", name, strerror(-r));
}

void install_task_remove(InstallTask *t, const char *name) {
    AUTO_FREE char *path = path_join(t->files, name), *dir = path ? path_dir_of(path) : NULL;

    if (dir && path_is_within(dir, t->files))
        path_remove_tree(path);
}

DateText install_task_cutoff(const InstallTask *t) {
    time_t before = jtree_get_int(t->order, "before");
    DateText date = {""};
    struct tm parts;

    if (before > 0 && gmtime_r(&before, &parts))
        strftime(date.text, sizeof date.text, "%FT%TZ", &parts);
    return date;
}
