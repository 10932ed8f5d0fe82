#include "keeper/helpers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "lib/base/descriptors.h"
#include "lib/base/path.h"
#include "lib/base/spawn.h"
#include "lib/base/strv.h"
#include "lib/contract/egress.h"

/* `more` become the helper's descriptors 5 and 6. */
static int helper_start(Helper *h, const char *program, const KeeperOrders *orders,
                        const int more[static 2]) {
    AUTO_CLOSE int file = keeper_orders_store(orders);
    AUTO_FREE char *path = NULL;
    int pair[2], r = file < 0 ? file : path_find_program(program, &path);

    if (r < 0)
        return r;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;

    AUTO_CLOSE int theirs = pair[1];
    pid_t pid = spawn(&(Spawn){
        .path = path,
        .argv = (char *[]){(char *)program, NULL},
        .env = (char *[]){NULL},
        .cwd = "/",
        .fds = {-1, -1, STDERR_FILENO, theirs, file, more[0], more[1]},
        .n_fds = EGRESS_INJECTOR_FD + 1,
        .orphan_signal = SIGKILL,
    });
    *h = (Helper){program, MAX(pid, 0), pair[0]};
    return MIN(pid, 0);
}

static int put(char ***env, Slice name, Slice value) {
    AUTO_BUFFER Buffer assignment = {0};

    buffer_printf(&assignment, "%.*s=%.*s", SLICE_ARGS(name), SLICE_ARGS(value));
    return assignment.failed ? -ENOMEM : strv_env_put(env, assignment.data);
}

static int replace_keys(KeeperOrders *orders, char ***taken) {
    int r = 0;

    for (char **variable = orders->env; r == 0 && variable && *variable; variable++)
        if (secret_rules_cover(orders->sandbox.secrets, *variable))
            r = strv_push(taken, slice_of(*variable));
    for (char **variable = *taken; r == 0 && variable && *variable; variable++) {
        AUTO_BUFFER Buffer placeholder = {0};
        Slice key = slice_of(*variable), name;

        slice_split(&key, '=', &name);
        secret_write_placeholder(&placeholder, name, key);
        r = placeholder.failed ? -ENOMEM : put(&orders->env, name, buffer_slice(&placeholder));
    }
    return r;
}

/* Node adds NODE_EXTRA_CA_CERTS to its built-in certificates. The other variables replace all. */
static int replace_trust(KeeperOrders *orders, char ***taken) {
    const char *dir = strv_env_get(orders->env, SLICE("SSL_CERT_DIR"));
    int r = dir ? put(taken, SLICE("SSL_CERT_DIR"), slice_of(dir)) : 0;

    for (char *const *name = trust_variables; r == 0 && *name; name++) {
        const char *file = strv_env_get(orders->env, slice_of(*name));

        r = (file ? put(taken, slice_of(*name), slice_of(file)) : 0)
                ?: put(&orders->env, slice_of(*name), SLICE(SANDBOX_TRUST "/" TRUST_BUNDLE));
    }
    return r
               ?: put(&orders->env, SLICE("NODE_EXTRA_CA_CERTS"),
                      SLICE(SANDBOX_TRUST "/" TRUST_EXTRA));
}

/* The file must exist, since bubblewrap may mount it before the injector has written it. */
static int make_empty_bundle(const char *dir) {
    AUTO_FREE char *path = path_join(dir, TRUST_BUNDLE);

    return !path ? -ENOMEM : path_make_dirs(dir) ?: mknod(path, S_IFREG | 0644, 0) < 0 ? -errno : 0;
}

static int start_injector(Helper *injector, KeeperOrders *orders) {
    const SandboxOrders *s = &orders->sandbox;
    AUTO_FREE char *dir = path_join(s->scratch, SCRATCH_TRUST);
    AUTO_STRV char **env = NULL;
    int r = !dir ? -ENOMEM : make_empty_bundle(dir);

    if (r == 0)
        r = replace_keys(orders, &env) ?: replace_trust(orders, &env);

    return r
               ?: helper_start(
                      injector, INJECTOR_PROGRAM,
                      &(KeeperOrders){.cwd = orders->cwd,
                                      .env = env,
                                      .sandbox = {.scratch = s->scratch, .secrets = s->secrets}},
                      (int[]){-1, -1});
}

static int start_egress(Helpers *h, KeeperOrders *orders) {
    const SandboxOrders *s = &orders->sandbox;
    AUTO_STRV char **env = NULL;

    for (size_t i = strv_length(orders->env); i-- > 0;) {
        if (!proxy_variable_is_for_egress(orders->env[i]))
            continue;
        if (strv_push(&env, slice_of(orders->env[i])) < 0)
            return -ENOMEM;
        strv_remove(orders->env, orders->env[i]);
    }
    return helper_start(
        &h->egress, EGRESS_PROGRAM,
        &(KeeperOrders){
            .env = env,
            .sandbox = {.network = s->network, .hosts = s->hosts, .secrets = s->secrets}},
        (int[]){KEEPER_LIFELINE_FD, h->injector.socket});
}

/* Replaces the orders file, which the keeper inside the sandbox reads. */
static int rewrite_orders(const KeeperOrders *orders) {
    AUTO_CLOSE int file = keeper_orders_store(orders);

    return file < 0 ? file : dup2(file, KEEPER_ORDERS_FD) < 0 ? -errno : 0;
}

bool helpers_start(Helpers *h, KeeperOrders *orders) {
    bool has_egress = sandbox_has_egress(&orders->sandbox);
    int r = orders->sandbox.secrets ? start_injector(&h->injector, orders) : 0;

    if (r == 0 && has_egress)
        r = start_egress(h, orders);
    if (r == 0 && (has_egress || orders->sandbox.secrets))
        r = rewrite_orders(orders);
    if (r < 0)
        fprintf(stderr, "its network cannot be set up: %s\n", strerror(-r));
    return r == 0;
}

static bool helper_is_ready(const Helper *h) {
    return h->socket < 0 || recv(h->socket, &(char){0}, 1, 0) == 1;
}

bool helpers_await(Helpers *h, int network_namespace) {
    if (h->egress.socket >= 0)
        descriptors_send(h->egress.socket, SLICE("N"), &network_namespace, 1);
    return helper_is_ready(&h->egress) && helper_is_ready(&h->injector);
}

void helpers_pass_on_keys(const Helpers *h, int file) {
    InjectorMessage message = {.command = INJECTOR_NEW_KEYS};

    descriptors_send(h->injector.socket, (Slice){(char *)&message, sizeof message}, &file, 1);
}

bool helpers_outlive(Helpers *h, pid_t reaped, int status) {
    Helper *ended = reaped == h->egress.pid     ? &h->egress
                    : reaped == h->injector.pid ? &h->injector
                                                : NULL;
    ExitText text;

    if (!ended)
        return true;
    ended->pid = 0;
    /* A helper that exits by itself has already printed its reason. */
    if (WIFSIGNALED(status))
        fprintf(stderr, "%s %s\n", ended->program, exit_describe(status, &text));
    return false;
}

static void helper_kill(Helper *h) {
    if (h->pid > 0)
        kill(h->pid, SIGKILL);
    h->pid = 0;
    fd_close(&h->socket);
}

void helpers_kill(Helpers *h) {
    helper_kill(&h->egress);
    helper_kill(&h->injector);
}
