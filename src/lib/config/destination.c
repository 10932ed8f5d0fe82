#include "lib/config/destination.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "lib/base/ip-address.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/contract/addition.h"
#include "lib/contract/egress.h"
#include "lib/contract/keeper.h"
#include "lib/contract/portal.h"
#include "lib/http/url.h"

/* Strips the version from "pkg@1.2" and "pkg==1.2", or with `is_image` from "image:tag". */
static Slice without_version(const char *word, bool is_image) {
    const char *base = strrchr(word, '/') ?: word, *marks = is_image ? "@:" : "@=<>~";

    if (strchr(word, ' '))
        return slice_of(word);
    return (Slice){word, (size_t)(base - word) + (*base ? 1 + strcspn(base + 1, marks) : 0)};
}

static bool runs_images(const char *command) {
    return MATCHES_ANY(basename(command), "docker", "podman");
}

/* Returns true for a program whose job is to run another program. */
static bool is_launcher(const char *word) {
    return runs_images(word) ||
           MATCHES_ANY(basename(word), "np[mx]", "pnp[mx]", "yarn", "bun", "bunx", "deno", "node",
                       "nodejs", "tsx", "tsx@*", "ts-node*", "uv", "uvx", "pipx", "python",
                       "python[0-9]*", "java", "dotnet", "ruby", "php", "go", "sh", "bash", "env",
                       "cli", "cli@*", "fastmcp");
}

static bool takes_value(const char *option, bool is_container) {
    return is_container ? MATCHES_ANY(option, "-e", "--env", "--env-file", "-v", "--volume",
                                      "--mount", "--name", "--network", "-p", "-u", "--user", "-w")
                        : MATCHES_ANY(option, "--python", "--with", "-X", "-W", "--import",
                                      "--require", "-r", "--loader");
}

static void add_part(Digest *digest, Slice part) {
    *digest = digest_of_list((Slice[]){digest_slice(digest), part}, 2);
}

/* Hashes the command, or what a launcher runs and any script among the arguments after that. */
static Digest identify_program(const ServerConfig *server) {
    char *const *word = server->argv;
    bool is_container = runs_images(*word), has_launcher = is_launcher(*word),
         is_found = !has_launcher;
    Digest digest = digest_of(has_launcher ? slice_of(server->has_cwd ? server->cwd : "")
                                           : slice_of(basename(*word)));

    for (word++; *word; word++)
        if (!is_found && word[1] && takes_value(*word, is_container)) {
            word++;
        } else if (!is_found && word[1] && MATCHES_ANY(*word, "--directory", "--project")) {
            add_part(&digest, slice_of(*++word));
        } else if (!is_found && is_launcher(*word)) {
            add_part(&digest, without_version(*word, false));
            is_container |= runs_images(*word);
        } else if (**word != '-' &&
                   (is_found ? MATCHES_ANY(*word, "*.py", "*.[jt]s", "*.[cm]js", "*.jar", "*.sh")
                             : !MATCHES_ANY(*word, "run", "exec", "dlx", "x", "tool") &&
                                   fnmatch("+([A-Z0-9_])=*([! ])", *word, FNM_EXTMATCH) != 0)) {
            add_part(&digest, without_version(*word, is_container));
            is_found = true;
        }
    return digest;
}

static bool is_name_of_address(const char *name) {
    static const char pattern[] = "@(*@(host|hostname|domain|endpoint|server|addr|address|ur[il]|"
                                  "instance|site)?(s)|?(*[-_]|pg)port|*api?([-_])base)";

    return fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* Matches "10.0.0.1" or "a.example:80". */
static bool looks_like_address(const char *value) {
    const char *rest = value + strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789.-");
    IpAddress address;
    uint64_t port;

    return ip_address_parse(slice_of(value), &address) ||
           (*rest == ':' && strchr(value, '.') && decimal_parse(slice_of(rest + 1), &port));
}

/* Matches "API_HOST=a.example" and "--host a.example". `before` is the previous word. */
static bool names_host(const char *text, const char *before) {
    AUTO_FREE char *name = strndup(text, strcspn(text, "="));
    const char *sign = strchr(text, '=');

    return !strstr(text, "://") && (looks_like_address(sign ? sign + 1 : text) ||
                                    (name && sign && is_name_of_address(name)) ||
                                    (before && *before == '-' && is_name_of_address(before)));
}

static void add_origins(char ***origins, char *const *texts, Buffer *out) {
    for (const char *before = NULL; texts && *texts; before = *texts++) {
        const char *mark = strstr(*texts, "://"), *start = mark;
        AUTO_BUFFER Buffer origin = {0};

        /* These belong to the machine, or only say where the program is downloaded from. */
        if (strv_find_glob((char *[]){"*_proxy=*", "npm_config_*", "UV_*", "PIP_*", NULL}, *texts,
                           FNM_CASEFOLD))
            continue;
        if (names_host(*texts, before))
            out->failed |= strv_push(origins, slice_of(*texts)) < 0;
        if (!mark)
            continue;
        while (start > *texts && isalnum((unsigned char)start[-1]))
            start--;

        Slice authority = {mark + 3, strcspn(mark + 3, "/?# ")};
        const char *at = memrchr(authority.data, '@', authority.size);
        buffer_printf(
            &origin, "%.*s://%.*s", (int)(mark - start), start,
            SLICE_ARGS(at ? slice_skip(authority, (size_t)(at + 1 - authority.data)) : authority));
        out->failed |= origin.failed || (!strv_contains(*origins, origin.data) &&
                                         strv_push(origins, buffer_slice(&origin)) < 0);
    }
}

static void write_with_digest(Buffer *out, const char *words, Digest digest, char **parts) {
    strv_sort(parts);
    for (; parts && *parts; parts++)
        add_part(&digest, slice_of(*parts));
    buffer_printf(out, "%s%.24s", words, digest_format(&digest, &(DigestText){0}).data);
}

static bool has_own_value(char *const *env, const SecretRule *rule) {
    return strstr(strv_env_get(env, slice_of(rule->variable)) ?: "", KEEPER_MARK_USER);
}

/* Adds each sandbox.secrets variable that holds a user credential, with the hosts that get it. */
static void write_injections(Buffer *out, const ServerConfig *server) {
    AUTO_STRV char **parts = NULL;

    for (char **line = server->sandbox.secrets; line && *line; line++) {
        CLEANUP(secret_rule_clear) SecretRule rule = {0};

        if (!secret_rule_parse(*line, &rule)) {
            out->failed = true;
            return;
        }

        bool is_personal = has_own_value(server->env, &rule);
        for (size_t i = 0; i < server->access.n_users; i++)
            is_personal |= has_own_value(server->access.users[i].env, &rule);
        for (char **host = rule.hosts; is_personal && *host; host++) {
            AUTO_BUFFER Buffer part = {0};

            buffer_printf(&part, "%s %s", rule.variable, *host);
            out->failed |= part.failed || strv_push(&parts, buffer_slice(&part)) < 0;
        }
    }
    if (parts)
        write_with_digest(out, DESTINATION_HOSTS, (Digest){0}, parts);
}

void destination_write(Buffer *out, const ServerConfig *server, const char *file) {
    const char *addition =
        MATCHES_ANY(basename(file), ADDED_POOL_PREFIX "*") ? basename(file) : NULL;
    AUTO_STRV char **origins = NULL;

    if (server->origin || !server->argv) {
        buffer_printf(out, "%s%s%s", server->origin ?: "", addition ? " " : "", addition ?: "");
        return;
    }

    Digest digest = identify_program(server);

    if (addition)
        add_part(&digest, slice_of(addition));
    add_origins(&origins, server->argv + 1, out);
    add_origins(&origins, server->env, out);
    for (size_t i = 0; i < server->access.n_users; i++)
        add_origins(&origins, server->access.users[i].env, out);
    write_with_digest(out, "program ", digest, origins);
    write_injections(out, server);
}
