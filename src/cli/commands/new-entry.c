#include "cli/commands/new-entry.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/base/log.h"
#include "lib/base/strv.h"
#include "lib/config/expand.h"
#include "lib/config/package-variables.h"
#include "lib/config/server-config.h"
#include "lib/http/url.h"

void new_entry_clear(NewEntry *e) {
    jtree_unref(&e->entry);
    free(e->package);
    strv_clear(&e->secrets);
    strv_clear(&e->values);
    strv_clear(&e->used);
}

void new_entry_refuse(NewEntry *e, const char *format, ...) {
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log_error("%s", text);
    e->is_faulty = true;
}

json_object *new_entry_member(NewEntry *e, const char *key) {
    return jtree_member(e->entry, key, json_type_object) ?: jtree_add_object(e->entry, key);
}

void new_entry_add_args(NewEntry *e, char *const *args) {
    for (; args && *args; args++)
        jtree_append(jtree_member(e->entry, "args", json_type_array),
                     json_object_new_string(*args));
}

void new_entry_write_literally(Buffer *out, Slice text) {
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '{' && out->size > 0 && out->data[out->size - 1] == '$')
            buffer_append_char(out, '$');
        buffer_append_char(out, text.data[i]);
    }
}

void new_entry_write_given(const NewEntry *e, Buffer *out, const char *value) {
    (e->is_confined ? new_entry_write_literally : buffer_append)(out, slice_of(value));
}

void new_entry_add_given_args(NewEntry *e, char *const *args) {
    for (; args && *args; args++) {
        AUTO_BUFFER Buffer word = {0};

        new_entry_write_given(e, &word, *args);
        new_entry_add_args(e, (char *[]){(char *)buffer_string(&word), NULL});
    }
}

void new_entry_set_version(NewEntry *e, const char *version) {
    AUTO_BUFFER Buffer word = {0};

    buffer_printf(&word, "%s%s%s", e->package, version ? "@" : "", version ?: "");
    json_object_array_put_idx(jtree_member(e->entry, "args", json_type_array), e->package_at,
                              json_object_new_string(buffer_string(&word)));
}

void new_entry_begin_package(NewEntry *e, Ecosystem ecosystem, const char *package,
                             const char *version, const char *registry) {
    bool is_npm = ecosystem == ECOSYSTEM_NPM;

    if (!package_name_is_valid(ecosystem, package))
        new_entry_refuse(e, "\"%.200s\" is no name of a package", package);
    else if (version && !package_version_is_valid(version))
        new_entry_refuse(e, "\"%.200s\" is no version or tag", version);
    else if (registry && e->is_confined)
        new_entry_refuse(e, "it is in a package registry of its own, which only an administrator "
                            "can allow");
    else if (registry && (!url_is_secure(slice_of(registry)) || strchr(registry, '$')))
        new_entry_refuse(e, "its package registry, %.200s, is no https URL", registry);
    else if (!jtree_put_bytes(e->entry, "command", slice_of(is_npm ? "npx" : "uvx")) ||
             !jtree_add_array(e->entry, "args") || !(e->package = strdup(package)))
        new_entry_refuse(e, "%s", strerror(ENOMEM));
    if (e->is_faulty)
        return;
    e->ecosystem = ecosystem;
    new_entry_add_args(e, (char *[]){is_npm ? "-y" : NULL, NULL});
    if (registry)
        new_entry_add_args(
            e, (char *[]){is_npm ? "--registry" : "--default-index", (char *)registry, NULL});
    e->package_at = jtree_length(jtree_member(e->entry, "args", json_type_array));
    new_entry_set_version(e, version);
}

static void write_variable_name(Buffer *out, const char *text) {
    if (char_is_digit(*text))
        buffer_append_char(out, '_');
    for (; *text; text++)
        buffer_append_char(out, isalnum((unsigned char)*text) ? (char)toupper(*text) : '_');
}

/* Also searches the pool file: an entry may take the variable from the environment or a default. */
static bool is_taken(const NewEntry *e, const char *variable, const char *value) {
    const char *own =
        strv_env_get(e->stored, slice_of(variable)) ?: strv_env_get(e->secrets, slice_of(variable));

    return own ? strcmp(own, value) != 0 : strstr(e->text, variable) != NULL;
}

void new_entry_write_secret(NewEntry *e, Buffer *out, const char *name, const char *value) {
    AUTO_BUFFER Buffer variable = {0};

    if (strpbrk(value, "\r\n"))
        new_entry_refuse(e, "the value of %s has a line end, which a .env file cannot hold", name);
    write_variable_name(&variable, name);
    for (unsigned n = 1; !variable.failed && is_taken(e, buffer_string(&variable), value); n++) {
        buffer_reset(&variable);
        write_variable_name(&variable, e->name);
        buffer_append_char(&variable, '_');
        write_variable_name(&variable, name);
        if (n > 1)
            buffer_printf(&variable, "_%u", n);
    }
    buffer_printf(out, "${%s}", buffer_string(&variable));
    if (strv_env_get(e->stored, buffer_slice(&variable)))
        return;
    buffer_printf(&variable, "=%s", value);
    if (variable.failed || strv_env_put(&e->secrets, variable.data) < 0)
        new_entry_refuse(e, "%s", strerror(ENOMEM));
}

static bool is_secret(const NewEntry *e, const char *assignment) {
    AUTO_BUFFER Buffer bare = {0};

    url_write_without_userinfo(&bare, slice_of(assignment));
    return (e->is_confined || !strstr(assignment, "${")) &&
           (variable_is_named_as_secret(assignment) || bare.size != strlen(assignment));
}

void new_entry_add_given(NewEntry *e) {
    for (char *const *given = e->given; given && *given; given++) {
        AUTO_FREE char *name = strndup(*given, strcspn(*given, "="));
        AUTO_BUFFER Buffer value = {0};

        if (!name || strv_contains(e->used, name))
            continue;
        if (e->ecosystem == ECOSYSTEM_NONE)
            new_entry_refuse(e, "--env %s: a server with a URL has no such input", name);
        else if (is_secret(e, *given))
            new_entry_write_secret(e, &value, name, strchr(*given, '=') + 1);
        else
            new_entry_write_given(e, &value, strchr(*given, '=') + 1);
        jtree_put_bytes(new_entry_member(e, "env"), name, slice_of(buffer_string(&value)));
    }
}

void new_entry_from_package(NewEntry *e, const char *reference) {
    const char *package = strchr(reference, ':') + 1,
               *at = strchrnul(package + (*package == '@'), '@');
    AUTO_FREE char *name = strndup(package, (size_t)(at - package));

    new_entry_begin_package(e, MATCHES_ANY(reference, "npm:*") ? ECOSYSTEM_NPM : ECOSYSTEM_PYPI,
                            name ?: "", *at ? at + 1 : NULL, NULL);
    if (e->is_faulty)
        return;
    new_entry_add_given_args(e, e->args);
    new_entry_add_given(e);
}

void new_entry_from_url(NewEntry *e, const char *url) {
    AUTO_BUFFER Buffer written = {0};

    if (e->is_confined && !MATCHES_ANY(url, "https://*"))
        new_entry_refuse(e, "A URL must begin with https://");
    new_entry_write_given(e, &written, url);
    jtree_put_bytes(e->entry, "url", buffer_slice(&written));
    if (e->args)
        new_entry_refuse(e, "a server with a URL takes no arguments");
    new_entry_add_given(e);
}

bool new_entry_variable_chooses_code(const char *name) {
    return access_variable_fault(name) || MATCHES_ANY(name, "MCP_RELAY_*") ||
           (package_variable_is_for_installer(name) &&
            !MATCHES_ANY(name, "TZ", "LANG", "LC_*", "*_SKIP_*DOWNLOAD"));
}

static void add_personal(NewEntry *e, const char *name) {
    AUTO_BUFFER Buffer value = {0};
    bool is_header = e->ecosystem == ECOSYSTEM_NONE,
         is_bearer = is_header && strcasecmp(name, "Authorization") == 0;

    if (name[strspn(name, VARIABLE_CHARACTERS "-")] || strcmp(name, "data") == 0) {
        new_entry_refuse(e, "\"%.100s\" cannot be the name of what each person gives", name);
        return;
    }
    buffer_printf(&value, "%s${user.%s}", is_bearer ? "Bearer " : "", is_bearer ? "Token" : name);
    jtree_put_bytes(new_entry_member(e, is_header ? "headers" : "env"), name, buffer_slice(&value));
}

static void check_variables(NewEntry *e, json_object *env) {
    json_object_object_foreach(env, name, value) if (value && new_entry_variable_chooses_code(name))
        new_entry_refuse(
            e,
            name[strspn(name, VARIABLE_CHARACTERS)]
                ? "\"%.100s\" is no name of a variable"
                : "the variable %.100s is refused, since it can choose what code runs, "
                  "or whom that trusts",
            name);
}

void new_entry_confine(NewEntry *e, const char *added_by, char *const *personal) {
    const char *url = jtree_get_bytes(e->entry, "url").data;
    AUTO_BUFFER Buffer user = {0};

    for (; personal && *personal; personal++)
        add_personal(e, *personal);
    if (jtree_member(e->entry, "env", json_type_object))
        check_variables(e, jtree_member(e->entry, "env", json_type_object));
    if (url && !e->survey && !MATCHES_ANY(url, "https://*"))
        new_entry_refuse(e, "its URL must begin with https://");
    if (!url)
        jtree_put_bool(e->entry, "sandbox", true);
    new_entry_write_literally(&user, slice_of(added_by));
    jtree_put_strv(e->entry, "allow", (char *[]){user.data, NULL});
    jtree_put_bytes(e->entry, "addedBy", buffer_slice(&user));
}
