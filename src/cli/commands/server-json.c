/*
 * Derives an entry from the MCP Registry's server.json. That text is untrusted: nothing in it may
 * be interpreted as one of our variables, or as an option of npx or uvx.
 */
#include <errno.h>

#include "cli/commands/new-entry.h"
#include "lib/base/log.h"
#include "lib/base/strv.h"
#include "lib/config/expand.h"
#include "lib/config/package-variables.h"

#define FIELD_NAME_MAX 64

static json_object *list_of(json_object *object, const char *key) {
    return jtree_member(object, key, json_type_array);
}

/* Accepts a number or a boolean too, which some authors write. Returns NULL if absent or empty. */
static const char *text_of(json_object *input, const char *key) {
    json_object *value = NULL;

    json_object_object_get_ex(input, key, &value);
    return value && *json_object_get_string(value) ? json_object_get_string(value) : NULL;
}

static const char *take_given(NewEntry *e, const char *name, json_object *input) {
    const char *value = strv_env_get(e->given, slice_of(name));
    AUTO_BUFFER Buffer choices = {0};
    bool is_offered = jtree_length(list_of(input, "choices")) == 0;

    if (!value || strv_push(&e->used, slice_of(name)) < 0)
        return NULL;
    JTREE_FOREACH(choice, list_of(input, "choices")) {
        is_offered |= strcmp(json_object_get_string(choice), value) == 0;
        buffer_printf(&choices, "%s%s", choices.size > 0 ? ", " : "",
                      json_object_get_string(choice));
    }
    if (!is_offered)
        new_entry_refuse(e, "%s must be one of: %s", name, buffer_string(&choices));
    return value;
}

static void write_field(NewEntry *e, Buffer *out, const char *name, json_object *input,
                        const char *given) {
    AUTO_BUFFER Buffer field = {0}, label = {0};

    for (const char *c = name; *c && field.size < FIELD_NAME_MAX; c++)
        buffer_append_char(&field, strchr(VARIABLE_CHARACTERS "-", *c) ? *c : '_');
    /* ${user.data} is reserved for the user's data directory. */
    if (slice_is(buffer_slice(&field), "data"))
        buffer_append_char(&field, '_');
    buffer_printf(out, "${user.%s}", buffer_string(&field));
    new_entry_write_literally(&label, jtree_get_bytes(input, "description"));
    if (label.size > 0)
        jtree_put_bytes(jtree_add_object(new_entry_member(e, "credentials"), buffer_string(&field)),
                        "label", buffer_slice(&label));
    buffer_printf(&field, "=%s", given ?: "");
    if (given && (field.failed || strv_env_put(&e->values, field.data) < 0))
        new_entry_refuse(e, "%s", strerror(ENOMEM));
}

static void survey_input(NewEntry *e, const char *name, json_object *input, bool is_secret,
                         bool is_required) {
    json_object *all = jtree_member(e->survey, "inputs", json_type_array);

    JTREE_FOREACH(earlier, all)
        if (strcmp(jtree_get_string(earlier, "name"), name) == 0)
            return;

    json_object *out = jtree_add_object(all, NULL);
    jtree_put_bytes(out, "name", slice_of(name));
    jtree_put_bytes(out, "description", slice_of(jtree_get_string(input, "description")));
    jtree_put_bytes(out, "default", slice_of(is_secret ? NULL : text_of(input, "default")));
    jtree_put(out, "choices", json_object_get(list_of(input, "choices")));
    jtree_put_bool(out, "isSecret", is_secret);
    jtree_put_bool(out, "isRequired", is_required && !is_secret && !text_of(input, "default"));
}

/* Writes the value of an input that has no fixed "value". Returns true if there is one. */
static bool write_answer(NewEntry *e, Buffer *out, const char *name, json_object *input,
                         bool is_secret, bool is_required) {
    const char *given = take_given(e, name, input), *usual = text_of(input, "default"),
               *about = jtree_get_string(input, "description");

    if (e->survey && *name)
        survey_input(e, name, input, is_secret, is_required);
    if (is_secret && e->has_portal)
        write_field(e, out, name, input, given);
    else if (is_secret && given)
        new_entry_write_secret(e, out, name, given);
    else if (given)
        new_entry_write_given(e, out, given);
    else if (usual && !is_secret)
        new_entry_write_literally(out, slice_of(usual));
    else if (is_required && !e->survey)
        new_entry_refuse(e, "it needs --env %s=VALUE%s%.300s", name, *about ? ": " : "", about);
    return given || (is_secret ? e->has_portal : usual != NULL);
}

/* Expands {name} from the "variables" of `owner`. Returns true if each of them had a value. */
static bool write_template(NewEntry *e, Buffer *out, const char *text, json_object *owner,
                           bool is_required) {
    json_object *variables = jtree_member(owner, "variables", json_type_object);
    const char *done = text;
    bool is_whole = true;

    for (const char *open = text; (open = strchr(open, '{')); open++) {
        AUTO_FREE char *name = strndup(open + 1, strcspn(open + 1, "}"));
        json_object *input =
            name && strchr(open, '}') ? jtree_member(variables, name, json_type_object) : NULL;

        if (!input)
            continue;
        /* Drop a dollar sign just before the brace: it would join the reference that follows. */
        new_entry_write_literally(
            out, (Slice){done, (size_t)(open - done) - (open > done && open[-1] == '$')});
        done = open + strlen(name) + 2;
        open = done - 1;
        if (text_of(input, "value"))
            new_entry_write_literally(out, slice_of(text_of(input, "value")));
        else
            is_whole &=
                write_answer(e, out, name, input,
                             jtree_get_bool(input, "isSecret") ||
                                 (jtree_get_bool(owner, "isSecret") && !text_of(input, "default")),
                             is_required);
    }
    new_entry_write_literally(out, slice_of(done));
    return is_whole;
}

static bool write_input(NewEntry *e, Buffer *out, const char *name, json_object *input) {
    bool is_required = jtree_get_bool(input, "isRequired");

    return text_of(input, "value")
               ? write_template(e, out, text_of(input, "value"), input, is_required)
               : write_answer(e, out, name, input, jtree_get_bool(input, "isSecret"), is_required);
}

static void add_named_inputs(NewEntry *e, json_object *inputs, const char *key) {
    JTREE_FOREACH(input, inputs) {
        const char *name = jtree_get_string(input, "name");
        AUTO_BUFFER Buffer value = {0}, assignment = {0};

        buffer_printf(&assignment, "%s=", name);
        if (*key == 'e' && e->is_confined && new_entry_variable_chooses_code(name)) {
            log_warning("its variable %.100s is left out, since that can choose what code runs",
                        name);
            continue;
        }
        if (!write_input(e, &value, name, input))
            continue;
        if (*key == 'e' && !strv_contains(e->used, name) &&
            (MATCHES_ANY(name, "LD_*", "NODE_OPTIONS", "NODE_PATH", "PYTHON[PHS]*") ||
             package_variable_is_for_installer(buffer_string(&assignment))) &&
            !MATCHES_ANY(name, "*_TOKEN"))
            log_warning("its variable %s is left out, since that decides what is installed or run",
                        name);
        else
            jtree_put_bytes(new_entry_member(e, key), name, buffer_slice(&value));
    }
}

static bool is_among_args(const NewEntry *e, const char *option) {
    for (char *const *arg = e->args; arg && *arg; arg++)
        if (strncmp(*arg, option, strlen(option)) == 0 && strchr("=", (*arg)[strlen(option)]))
            return true;
    return false;
}

/* The operator's arguments take the place of the positional ones that have no value. */
static void add_arguments(NewEntry *e, json_object *arguments) {
    char *const *own = e->args;

    JTREE_FOREACH(input, arguments) {
        bool is_named = strcmp(jtree_get_string(input, "type"), "named") == 0;
        const char *name = jtree_get_string(input, is_named ? "name" : "valueHint");
        AUTO_BUFFER Buffer option = {0}, value = {0};

        if (!is_named && e->args && !text_of(input, "value")) {
            new_entry_add_given_args(e, TAKE_PTR(own));
            continue;
        }
        if ((is_named && is_among_args(e, name)) ||
            !write_input(e, &value, name + strspn(name, "-"), input))
            continue;
        new_entry_write_literally(&option, slice_of(name));

        bool is_flag = is_named && strcmp(jtree_get_string(input, "format"), "boolean") == 0;
        if (is_named && (!is_flag || !slice_is(buffer_slice(&value), "false")))
            new_entry_add_args(e, (char *[]){option.data, NULL});
        if (!is_flag || !MATCHES_ANY(buffer_string(&value), "true", "false"))
            new_entry_add_args(e, (char *[]){value.data, NULL});
    }
    new_entry_add_given_args(e, own);
}

static void add_package(NewEntry *e, json_object *package, Ecosystem ecosystem) {
    const char *name = jtree_get_string(package, "identifier"),
               *base = jtree_get_bytes(package, "registryBaseUrl").data;

    /* For the public registries, leave the URL to this host's own npm or uv settings. */
    new_entry_begin_package(
        e, ecosystem, name, jtree_get_bytes(package, "version").data,
        !base || !*base || MATCHES_ANY(base, "*.npmjs.*", "*//pypi.org*") ? NULL : base);
    if (e->is_faulty)
        return;
    JTREE_FOREACH(input, list_of(package, "runtimeArguments")) {
        const char *word = text_of(input, "name") ?: text_of(input, "value") ?: "";

        if (!MATCHES_ANY(word, "-y", "--yes") && strcmp(word, name) != 0)
            log_warning("its argument for the installer is left out: %.100s", word);
    }
    add_arguments(e, list_of(package, "packageArguments"));
    add_named_inputs(e, list_of(package, "environmentVariables"), "env");
}

static void add_remote(NewEntry *e, json_object *remote) {
    AUTO_BUFFER Buffer url = {0};

    if (strcmp(jtree_get_string(remote, "type"), "sse") == 0)
        jtree_put_bytes(e->entry, "type", SLICE("sse"));
    write_template(e, &url, jtree_get_string(remote, "url"), remote, true);
    jtree_put_bytes(e->entry, "url", buffer_slice(&url));
    add_named_inputs(e, list_of(remote, "headers"), "headers");
    if (e->args)
        new_entry_refuse(e, "a server with a URL takes no arguments");
}

static bool add_first_usable(NewEntry *e, json_object *server, Buffer *others) {
    json_object *chosen = NULL;

    JTREE_FOREACH(package, list_of(server, "packages")) {
        const char *type = jtree_get_string(package, "registryType"),
                   *transport = jtree_get_string(
                       jtree_member(package, "transport", json_type_object), "type");

        if (MATCHES_ANY(type, "npm", "pypi") && MATCHES_ANY(transport, "", "stdio")) {
            add_package(e, package, *type == 'n' ? ECOSYSTEM_NPM : ECOSYSTEM_PYPI);
            return true;
        }
        buffer_printf(others, "%s%.20s over %.20s", others->size > 0 ? ", " : "", type, transport);
    }
    JTREE_FOREACH(remote, list_of(server, "remotes"))
        if (!chosen || (strcmp(jtree_get_string(chosen, "type"), "sse") == 0 &&
                        strcmp(jtree_get_string(remote, "type"), "sse") != 0))
            chosen = remote;
    if (chosen)
        add_remote(e, chosen);
    return chosen;
}

void new_entry_from_server_json(NewEntry *e, json_object *server) {
    const char *name = jtree_get_string(server, "name"),
               *status = jtree_get_string(server, "status");
    AUTO_BUFFER Buffer others = {0};

    if (strcmp(status, "deleted") == 0) {
        new_entry_refuse(e, "%s has been deleted from the registry", name);
        return;
    }
    jtree_put_bytes(e->survey, "description", jtree_get_bytes(server, "description"));
    if (strcmp(status, "deprecated") == 0)
        log_warning("the registry says that %s is deprecated", name);
    if (!add_first_usable(e, server, &others))
        new_entry_refuse(e, "%s has no stdio package on npm or PyPI, and no URL%s%s",
                         *name ? name : "that file", others.size > 0 ? "; it has " : "",
                         buffer_string(&others));
    else if (!e->is_faulty)
        new_entry_add_given(e);
}
