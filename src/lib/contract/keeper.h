/*
 * The protocol between a pool and a keeper.
 *
 * The keeper gets the server's pipes as descriptors 0 to 2, a socket (the lifeline) as 3, and its
 * orders in a file as 4, so that neither arguments nor secrets show in its command line or
 * environment. It writes reports to the lifeline. Each byte that it reads there is a KeeperCommand,
 * and EOF tells it to stop the server. As descriptor 5 it may get one more socket: for a shared
 * layer, or with `passes_socket` for its server.
 */
#pragma once

#include "lib/base/buffer.h"

enum { KEEPER_LIFELINE_FD = 3, KEEPER_ORDERS_FD = 4, KEEPER_SOCKET_FD = 5 };

#define KEEPER_PROGRAM "mcp-relay-keeper"

/* Marks for ${process.id} and ${process.tmp}. They cannot occur in valid UTF-8. */
#define KEEPER_MARK_ID "\xff{id}"
#define KEEPER_MARK_TMP "\xff{tmp}"

/* Marks for ${server.data} and ${user.data}. */
#define KEEPER_MARK_SERVER_DATA "\xff{server-data}"
#define KEEPER_MARK_USER_DATA "\xff{user-data}"

/* The mark for ${user.NAME}. The name and '}' follow it. */
#define KEEPER_MARK_USER "\xff{" USER_VALUE_PREFIX
#define USER_VALUE_PREFIX "user."

typedef enum Network {
    NETWORK_OPEN, /* everything that the host can reach */
    NETWORK_NONE,
    NETWORK_LISTED, /* only the listed hosts */
    NETWORK_PUBLIC, /* the internet, and the listed hosts */
} Network;

/*
 * Where a sandbox sees its installed package. This path ends up in the package's files and in
 * users' files, so it is the same for every version and host. It is in /dev, the only directory
 * that we control in every sandbox.
 */
#define SANDBOX_PACKAGE "/dev/package"
#define SANDBOX_COMMAND_MAX 256

/*
 * A layer is the upper directory of an overlayfs mount on the package. No two mounts may share an
 * upper directory, so all of a user's processes use the same mount. The first keeper creates it in
 * new namespaces, and sends their descriptors to the socket. The other keepers only peek at that
 * message, so it stays queued and keeps the mount alive.
 */
typedef enum PackageAccess {
    PACKAGE_READ_ONLY,
    PACKAGE_WRITABLE, /* for its installer */
    PACKAGE_SCRATCH_LAYER,
    PACKAGE_MOUNTS_LAYER,
    PACKAGE_JOINS_LAYER,
} PackageAccess;

/* Subdirectories of a layer. */
#define LAYER_FILES "files"
#define LAYER_WORK "work"
/* A sibling of the layers, for files that have been moved out of a layer. */
#define LAYER_SET_ASIDE "set-aside"

typedef struct SandboxOrders {
    char *scratch;        /* a directory to create first and remove last; NULL for no sandbox */
    char *tool;           /* the path of bwrap */
    char **read, **write; /* the paths that the entry opens, and the server's program */
    char **own;           /* directories that the relay has created for this process */
    char **own_elsewhere; /* more of those: each is followed by the path at which it is seen */
    char **hidden;        /* globs of paths that stay hidden even within `read` and `write` */
    uint64_t network;     /* a Network */
    char **hosts;
    char **secrets;          /* see contract/egress.h */
    char *package;           /* the directory to mount at SANDBOX_PACKAGE, or NULL */
    uint64_t package_access; /* a PackageAccess */
    char **layers;           /* the layer to mount, and those to merge into it */
} SandboxOrders;

/* Below `scratch`: the sandbox's /tmp. */
#define SCRATCH_TMP "tmp"
/* Also below `scratch`: files that replace the host's in /etc. */
#define SCRATCH_ETC "etc"

/* Returns true if the sandbox needs an egress; see contract/egress.h. */
static inline bool network_has_egress(Network network, bool has_secrets) {
    return network != NETWORK_NONE && (network != NETWORK_OPEN || has_secrets);
}

static inline bool sandbox_has_egress(const SandboxOrders *s) {
    return network_has_egress((Network)s->network, s->secrets);
}

typedef struct KeeperOrders {
    usec_t stop_timeout;
    char *cwd;   /* NULL to leave it unchanged */
    char *tmp;   /* a directory to create first and remove last, or NULL */
    char **argv; /* NULL to only clean up after another keeper */
    char **stop_argv, **env;
    uint64_t memory_max;    /* 0 for no limit */
    uint64_t tasks_max;     /* 0 for no limit */
    char *cgroup;           /* created first and removed last, for those limits; or NULL */
    uint64_t is_filtered;   /* apply the seccomp filter; see lib/sandbox/filter.h */
    uint64_t passes_socket; /* to the server, as its descriptor 3; not with a sandbox */
    SandboxOrders sandbox;

    /* The values for the marks. They are not serialized themselves. */
    char **values; /* "user.NAME=VALUE" */
    const char *server_data, *user_data;
} KeeperOrders;

/*
 * Serializes the orders, replacing the marks. `tmp` is omitted unless a mark refers to it, or
 * `argv` or `id` is NULL.
 */
void keeper_orders_write(Buffer *out, const KeeperOrders *orders, const char *id);

/* Fills a zeroed KeeperOrders, which must be cleared even on failure. */
int keeper_orders_parse(Slice text, KeeperOrders *orders);
/* Like keeper_orders_parse(), for a file, which is read from its start. */
int keeper_orders_read(int fd, KeeperOrders *orders);
/* Writes the orders to a memfd. Returns its descriptor, or a negative errno. */
int keeper_orders_store(const KeeperOrders *orders);
void keeper_orders_clear(KeeperOrders *orders);

static inline bool keeper_orders_need_cleanup(const KeeperOrders *orders) {
    return orders->tmp || orders->stop_argv || orders->sandbox.scratch || orders->cgroup;
}

typedef enum KeeperCommand {
    KEEPER_FREEZE = 'F',
    KEEPER_THAW = 'T',
    KEEPER_KILL = 'K',
    KEEPER_NEW_KEYS = 'N', /* with a file of orders that has the new keys in `env` */
    KEEPER_BEGIN = 'B',    /* only to a keeper in a sandbox, with its cgroup's descriptors */
} KeeperCommand;

typedef enum KeeperEvent {
    KEEPER_STARTED = 1,  /* value: the pid */
    KEEPER_BAD_DIR,      /* value: an errno */
    KEEPER_BAD_COMMAND,  /* value: an errno */
    KEEPER_EXITED,       /* value: a status of waitpid() */
    KEEPER_BAD_TMP,      /* value: an errno */
    KEEPER_BAD_SANDBOX,  /* the cause is the last line of standard error */
    KEEPER_OVER_MEMORY,  /* the process tree is being killed for exceeding memory_max */
    KEEPER_INSIDE,       /* only to the outer keeper, with the sandbox's network namespace */
    KEEPER_FROZEN,       /* the whole process tree has been sent SIGSTOP */
    KEEPER_LOST_NETWORK, /* a helper has exited, so the server is being stopped */
    KEEPER_HOST,         /* a HostReport follows, in the same write */
} KeeperEvent;

typedef struct KeeperReport {
    int32_t event, value;
} KeeperReport;
