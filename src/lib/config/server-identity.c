/* Decides whether two entries are the same server, for the list cache and for a reload. */
#include "lib/base/strv.h"
#include "lib/config/server-config.h"
#include "lib/contract/egress.h"

Digest server_config_digest(const ServerConfig *s) {
    char settings[] = {(char)s->scope, (char)s->era, (char)s->client_roots};
    Digest digest = digest_of_list(
        (Slice[]){slice_of(s->name), slice_of(s->cwd), {settings, sizeof settings}}, 3);

    for (char **word = s->argv; word && *word; word++)
        digest = digest_of_list((Slice[]){digest_slice(&digest), slice_of(*word)}, 2);

    /* A server's lists may depend on the files and hosts that it can reach. */
    Digest sandbox = sandbox_config_digest(&s->sandbox);
    if (s->sandbox.is_on)
        digest = digest_of_list((Slice[]){digest_slice(&digest), digest_slice(&sandbox)}, 2);

    /* Lists are masked before they are cached. */
    if (!digest_is_zero(&s->mask.digest))
        digest = digest_of_list((Slice[]){digest_slice(&digest), digest_slice(&s->mask.digest)}, 2);

    /* XOR, so that the order of the variables does not matter. */
    Digest env = {0};
    for (char **variable = s->env; variable && *variable; variable++) {
        Digest one = digest_of(slice_of(*variable));

        for (size_t i = 0; i < sizeof env.bytes; i++)
            env.bytes[i] ^= one.bytes[i];
    }
    return digest_of_list((Slice[]){digest_slice(&digest), SLICE("env"), digest_slice(&env)}, 3);
}

/* A server that was started with an empty key has no placeholder to replace. */
static bool is_replaceable_key(const ServerConfig *s, const char *assignment, char *const *other) {
    const char *value = strchr(assignment, '=') + 1;

    return secret_rules_cover(s->sandbox.secrets, assignment) && *value &&
           *(strv_env_get(other, (Slice){assignment, (size_t)(value - 1 - assignment)}) ?: "");
}

static bool is_within(const ServerConfig *s, char *const *other, bool but_for_keys) {
    for (char *const *env = s->env; env && *env; env++)
        if (!strv_contains(other, *env) && !(but_for_keys && is_replaceable_key(s, *env, other)))
            return false;
    return true;
}

bool server_config_same_keys(const ServerConfig *a, const ServerConfig *b) {
    return !a->sandbox.secrets || is_within(a, b->env, false);
}

bool server_config_same_process(const ServerConfig *a, const ServerConfig *b) {
    return strv_equal(a->argv, b->argv) && strv_equal(a->stop_argv, b->stop_argv) &&
           is_within(a, b->env, true) && is_within(b, a->env, true) &&
           slice_is(slice_of(a->cwd), b->cwd) && a->scope == b->scope && a->era == b->era &&
           a->client_roots == b->client_roots && a->memory_max == b->memory_max &&
           a->tasks_max == b->tasks_max && sandbox_config_equal(&a->sandbox, &b->sandbox) &&
           digest_equal(&a->mask.digest, &b->mask.digest) &&
           server_config_has_user_homes(a) == server_config_has_user_homes(b) &&
           server_config_is_installed(a) == server_config_is_installed(b) &&
           !access_withdraws_credentials(&a->access, &b->access);
}
