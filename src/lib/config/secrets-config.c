#include "lib/config/secrets-config.h"

#include "lib/base/strv.h"
#include "lib/contract/egress.h"
#include "lib/json/json-text.h"

typedef struct Check {
    Document *document;
    Slice place;
    ServerConfig *server;
    const char *variable;
} Check;

/* The environments that a process may get: first the entry's own, and then those of `users`. */
static char **environment_at(const ServerConfig *s, size_t i) {
    return i == 0 ? s->env : s->access.users[i - 1].env;
}

static bool holds(const char *text, Slice part) {
    return memmem(text, strlen(text), part.data, part.size);
}

static void refuse_copies(const Check *c, Slice part) {
    const ServerConfig *s = c->server;
    char *const *lists[] = {s->argv, s->stop_argv};
    AUTO_BUFFER Buffer where = {0};

    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        for (char *const *word = lists[i]; word && *word && where.size == 0; word++)
            if (holds(*word, part))
                buffer_printf(&where, i == 0 ? "args" : "stopCommand");
    for (size_t i = 0; i <= s->access.n_users; i++)
        for (char **other = environment_at(s, i); other && *other && where.size == 0; other++)
            if (!secret_rules_cover(s->sandbox.secrets, *other) && holds(strchr(*other, '='), part))
                buffer_printf(&where, "env.%.*s", (int)strcspn(*other, "="), *other);
    if (where.size > 0)
        document_error(c->document, c->place,
                       "sandbox.secrets: the key in %s is in %s too, where the server would see it",
                       c->variable, where.data);
}

static void check_value(const Check *c, const char *value) {
    char ***names = &c->server->access.injected_values;
    const char *mark = strstr(value, KEEPER_MARK_USER);

    if (*value == '{')
        document_error(c->document, c->place,
                       "sandbox.secrets: %s holds JSON, and the server would get a placeholder for "
                       "all of that; use a variable that holds only the key",
                       c->variable);
    else if (!mark && strlen(value) < SECRET_SIZE_MIN)
        document_warning(c->document, c->place, "sandbox.secrets: %s is %s", c->variable,
                         *value ? "too short to be taken out of responses" : "empty");
    else if (!mark)
        refuse_copies(c, slice_of(value));
    for (; mark; mark = strstr(mark + 1, KEEPER_MARK_USER)) {
        Slice whole = {mark, strcspn(mark, "}") + 1};

        refuse_copies(c, whole);
        document_allocated(c->document,
                           strv_push(names, slice_skip(slice_head(whole, whole.size - 1),
                                                       strlen(KEEPER_MARK_USER))) == 0);
    }
}

/* Returns true if any setting gives the variable a value. */
static bool check_variable(const Check *c) {
    bool is_set = strv_contains(c->server->access.header_variables, c->variable);

    for (size_t i = 0; i <= c->server->access.n_users; i++) {
        const char *value = strv_env_get(environment_at(c->server, i), slice_of(c->variable));

        is_set |= value != NULL;
        if (value)
            check_value(c, value);
    }
    return is_set;
}

void secrets_config_finish(Document *d, const ConfigMember *entry, ServerConfig *server) {
    SandboxConfig *sandbox = &server->sandbox;
    Slice own = jtext_find(jtext_find(entry->value, "sandbox"), "secrets");

    for (size_t i = strv_length(sandbox->secrets); i-- > 0;) {
        AUTO_FREE char *variable = strndup(sandbox->secrets[i], strcspn(sandbox->secrets[i], " "));

        if (!document_allocated(d, variable) ||
            check_variable(&(Check){d, own.data ? own : entry->place, server, variable}))
            continue;
        if (own.data)
            document_error(d, own, "sandbox.secrets: %s is no variable of this entry's env",
                           variable);
        strv_remove(sandbox->secrets, sandbox->secrets[i]);
    }
    if (own.data && strv_length(sandbox->secrets) > 0 && sandbox->network == NETWORK_NONE)
        document_error(d, own,
                       "sandbox.secrets: with \"network\": false, the server reaches no host that "
                       "could get a key");
    if (strv_length(sandbox->secrets) == 0)
        strv_clear(&sandbox->secrets);
}
