#include "config/destination.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/strv.h"
#include "protocol/http/url.h"
#include "protocol/link/keeper-link.h"

/* Of "pkg@1.2", "pkg==1.2" and "image:tag". */
static Slice without_version(const char *word) {
    const char *base = strrchr(word, '/') ?: word;

    return (Slice){word, (size_t)(base - word) + (*base ? 1 + strcspn(base + 1, "@=<>~:") : 0)};
}

static bool is_container_option(const char *word) {
    return FITS_ANY(word, "-e", "--env", "--env-file", "-v", "--volume", "--mount", "--name",
                    "--network", "-p", "-u", "--user", "-w");
}

/* The package, script or image, if the command is one that runs such a thing. */
static const char *find_program(char *const *argv) {
    bool runs_images = FITS_ANY(basename(argv[0]), "docker", "podman");

    if (!runs_images && !FITS_ANY(basename(argv[0]), "np[mx]", "pnp[mx]", "yarn", "bun", "bunx",
                                  "deno", "node", "nodejs", "tsx", "uv", "uvx", "pipx", "python*",
                                  "java", "dotnet", "ruby", "php", "go", "sh", "bash", "env"))
        return NULL;
    for (argv++; *argv; argv++)
        if (argv[1] &&
            ((runs_images && is_container_option(*argv)) || FITS_ANY(*argv, "--python", "--with")))
            argv++;
        else if (**argv != '-' && !FITS_ANY(*argv, "run", "exec", "dlx", "x", "tool"))
            return *argv;
    return NULL;
}

static void add_origins(char ***origins, char *const *texts, Buffer *out) {
    for (; texts && *texts; texts++) {
        const char *mark = strstr(*texts, "://"), *start = mark;
        AUTO_BUFFER Buffer origin = {0};

        /* Those are the host's, or only say where the program comes from. */
        if (!mark || strv_find_glob((char *[]){"*_proxy=*", "npm_config_*", "UV_*", "PIP_*", NULL},
                                    *texts, FNM_CASEFOLD))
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

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void destination_write(Buffer *out, const ServerConfig *server) {
    AUTO_STRV char **origins = NULL;

    if (server->origin || !server->argv) {
        buffer_append(out, slice_of(server->origin));
        return;
    }

    const char *program = find_program(server->argv);
    Digest digest =
        digest_of(program ? without_version(program) : slice_of(basename(server->argv[0])));

    add_origins(&origins, server->argv + 1, out);
    add_origins(&origins, server->env, out);
    for (size_t i = 0; i < server->access.n_users; i++)
        add_origins(&origins, server->access.users[i].env, out);
    if (origins)
        qsort(origins, strv_length(origins), sizeof *origins, compare_texts);
    for (char **origin = origins; origin && *origin; origin++)
        digest = digest_of_list((Slice[]){digest_slice(&digest), slice_of(*origin)}, 2);
    buffer_printf(out, "program %.24s", digest_format(&digest, &(DigestText){0}).data);
}
