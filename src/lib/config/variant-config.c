#include "lib/config/variant-config.h"

#include "lib/base/strv.h"
#include "lib/config/settings.h"
#include "lib/json/json-text.h"

/* With this prefix it is kept out of the environment, and no ${user.NAME} can have a dot. */
#define VARIANT_VARIABLE USER_VALUE_PREFIX ".variant"

static void read_args(Document *d, Slice value, size_t n_args, const ServerConfig *server,
                      Variant *variant) {
    size_t n_words = strv_length(server->argv) - (value.data ? n_args : 0);
    AUTO_STRV char **args = NULL;
    bool ok = true;

    d->per_process = true;
    if (value.data)
        setting_list(d, "args", value, NULL, &args);
    d->per_process = false;
    for (size_t i = 0; i < n_words; i++)
        ok &= strv_push(&variant->argv, slice_of(server->argv[i])) == 0;
    if (!document_allocated(d, ok && strv_extend(&variant->argv, args) == 0))
        return;
    for (char **word = args; word && *word; word++)
        if (strstr(*word, KEEPER_MARK_USER))
            document_error(d, value, "users: args cannot hold ${user.NAME}; put that in env");
    for (size_t i = 0; server_config_is_installed(server) && i < server->package.n_words; i++)
        if (!variant->argv[i] || strcmp(variant->argv[i], server->argv[i]) != 0) {
            document_error(d, value,
                           "users: args replaces the entry's, and must begin as those do, up to "
                           "the name of the package");
            return;
        }
}

static void read_sandbox(Document *d, Slice value, const ServerConfig *server, SandboxConfig *own) {
    const SandboxConfig *base = &server->sandbox;

    *own = (SandboxConfig){.is_on = base->is_on, .network = base->network};
    if (base->read)
        document_allocated(d, strv_extend(&own->read, base->read) == 0);
    if (base->write)
        document_allocated(d, strv_extend(&own->write, base->write) == 0);
    if (base->hosts)
        document_allocated(d, strv_extend(&own->hosts, base->hosts) == 0);
    if (base->secrets)
        document_allocated(d, strv_extend(&own->secrets, base->secrets) == 0);
    if (!value.data)
        return;
    if (!jtext_is_object(value) || jtext_find(value, "secrets").data)
        document_error(d, value, "users: sandbox must be an object with read, write and network");
    else if (!base->is_on)
        document_error(d, value, "users: sandbox needs the entry itself to have a sandbox");
    else if (!server_config_is_per_user(server))
        document_error(d, value,
                       "users: sandbox needs the scope \"user\" or \"session\", since under "
                       "\"shared\" all processes have one home");
    else
        sandbox_config_read(d, "sandbox", value, own);
}

static void note_digest(Document *d, UserRule *rule) {
    Digest digest = sandbox_config_digest(&rule->variant.sandbox);
    AUTO_BUFFER Buffer assignment = {0};

    for (char **word = rule->variant.argv; word && *word; word++)
        digest = digest_of_list((Slice[]){digest_slice(&digest), slice_of(*word)}, 2);
    buffer_printf(&assignment, VARIANT_VARIABLE "=%s",
                  digest_format(&digest, &(DigestText){0}).data);
    document_allocated(d, !assignment.failed && strv_env_put(&rule->env, assignment.data) == 0);
}

void variants_read(Document *d, Slice holder, size_t n_args, ServerConfig *server) {
    Slice users = jtext_find(holder, "users");

    for (size_t i = 0; server->argv && i < server->access.n_users; i++) {
        UserRule *rule = &server->access.users[i];
        Slice written = jtext_find_only(users, slice_of(rule->pattern ?: ""), &(bool){false});
        Slice args = jtext_find(written, "args"), sandbox = jtext_find(written, "sandbox");

        if (!args.data && !sandbox.data)
            continue;
        if (server->origin) {
            document_error(d, written, "users: args and sandbox are for an entry with a command");
            return;
        }
        read_args(d, args, n_args, server, &rule->variant);
        read_sandbox(d, sandbox, server, &rule->variant.sandbox);
        note_digest(d, rule);
    }
}

bool variant_find(const ServerConfig *server, char *const *own_env, Variant *variant) {
    const char *wanted = strv_env_get(own_env, SLICE(VARIANT_VARIABLE));

    *variant = (Variant){server->argv, server->sandbox};
    for (size_t i = 0; wanted && i < server->access.n_users; i++) {
        const UserRule *rule = &server->access.users[i];

        if (rule->variant.argv &&
            slice_is(slice_of(strv_env_get(rule->env, SLICE(VARIANT_VARIABLE))), wanted)) {
            *variant = rule->variant;
            return true;
        }
    }
    return !wanted;
}

bool variant_next(const ServerConfig *server, size_t *index, Variant *variant) {
    for (; *index <= server->access.n_users; ++*index) {
        *variant = *index == 0 ? (Variant){server->argv, server->sandbox}
                               : server->access.users[*index - 1].variant;
        if (variant->argv) {
            ++*index;
            return true;
        }
    }
    return false;
}
