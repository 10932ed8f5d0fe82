/*
 * What a pool and a keeper say to each other.
 *
 * The keeper gets the server's pipes as descriptors 0 to 2, a socket as 3, and its orders in a
 * file as 4, so that neither arguments nor secrets show in its command line or environment. It
 * writes reports to the socket. It reads a KeeperCommand from each byte there, and the end of that
 * input tells it to stop the server. As 5 it may get one more socket: for a layer that it shares,
 * or with `passes_socket` for its server.
 */
#pragma once

#include "lib/base/buffer.h"

enum { KEEPER_LIFELINE_FD = 3, KEEPER_ORDERS_FD = 4, KEEPER_SOCKET_FD = 5 };

#define KEEPER_PROGRAM "mcp-relay-keeper"

/* These stand for ${process.id} and ${process.tmp}. No text in UTF-8 can hold them. */
#define KEEPER_MARK_ID "\xff{id}"
#define KEEPER_MARK_TMP "\xff{tmp}"

/* The same for ${server.data} and ${user.data}. */
#define KEEPER_MARK_SERVER_DATA "\xff{server-data}"
#define KEEPER_MARK_USER_DATA "\xff{user-data}"

/* The same for ${user.NAME}, with the name and '}' after it. */
#define KEEPER_MARK_USER "\xff{" USER_VALUE_PREFIX
#define USER_VALUE_PREFIX "user."

typedef enum Network {
    NETWORK_OPEN, /* all that the host reaches */
    NETWORK_NONE,
    NETWORK_LISTED, /* the hosts of a list */
    NETWORK_PUBLIC, /* the internet, and the hosts of a list */
} Network;

/*
 * Where a sandbox has its installed package. Paths get into a package's files and into its users',
 * so it is the same for every version and host; and only /dev is ours in every sandbox.
 */
#define SANDBOX_PACKAGE "/dev/package"
#define SANDBOX_COMMAND_MAX 256

/*
 * A layer is the upper folder of an overlay on the package. No two mounts may share one, so all of
 * a user's processes use the same mount. The first keeper makes it in namespaces of its own, and
 * sends those to the socket. The others only peek at that message, which so keeps the mount alive.
 */
typedef enum PackageAccess {
    PACKAGE_READ_ONLY,
    PACKAGE_WRITABLE, /* for its installer */
    PACKAGE_SCRATCH_LAYER,
    PACKAGE_MOUNTS_LAYER,
    PACKAGE_JOINS_LAYER,
} PackageAccess;

/* Below a layer's folder. */
#define LAYER_FILES "files"
#define LAYER_WORK "work"
/* Beside the layers: what has been taken out of one. */
#define LAYER_SET_ASIDE "set-aside"

typedef struct SandboxOrders {
    char *scratch;        /* a folder to make first and to remove last; NULL for no sandbox */
    char *tool;           /* the path of bwrap */
    char **read, **write; /* what the entry opens, and the server's program */
    char **own;           /* folders that the relay has made for this process */
    char **hidden;        /* globs of what stays closed even within `read` and `write` */
    uint64_t network;     /* a Network */
    char **hosts;
    char **secrets;          /* see contract/egress.h */
    char *package;           /* what is seen as SANDBOX_PACKAGE, or NULL */
    uint64_t package_access; /* a PackageAccess */
    char **layers;           /* the one to mount, and those to merge into it */
} SandboxOrders;

/* Below `scratch`: what is seen as /tmp, and a home for a process that has none that lasts. */
#define SCRATCH_TMP "tmp"
#define SCRATCH_HOME "home"
/* And the files that take the place of the host's in /etc. */
#define SCRATCH_ETC "etc"

/* Whether it has a network of its own with a way out; see contract/egress.h. */
static inline bool network_has_egress(Network network, bool has_secrets) {
    return network != NETWORK_NONE && (network != NETWORK_OPEN || has_secrets);
}

static inline bool sandbox_has_egress(const SandboxOrders *s) {
    return network_has_egress((Network)s->network, s->secrets);
}

typedef struct KeeperOrders {
    usec_t stop_timeout;
    char *cwd;   /* NULL to stay */
    char *tmp;   /* a folder to make first and to remove last, or NULL */
    char **argv; /* NULL to do no more than clean up after another keeper */
    char **stop_argv, **env;
    uint64_t memory_max;    /* 0 for no limit */
    uint64_t tasks_max;     /* likewise */
    char *cgroup;           /* one to make first and to remove last, for those two; or NULL */
    uint64_t is_filtered;   /* see lib/sandbox/filter.h */
    uint64_t passes_socket; /* to the server, as its descriptor 3. Not with a sandbox */
    SandboxOrders sandbox;

    /* These are for the marks, and are not written themselves. */
    char **values; /* "user.NAME=VALUE" */
    const char *server_data, *user_data;
} KeeperOrders;

/* Replaces the marks. `tmp` is left out unless one of them asks for it, or `argv` or `id` is NULL.
 */
void keeper_orders_write(Buffer *out, const KeeperOrders *orders, const char *id);

/* Fills a zeroed KeeperOrders, which must be cleared also after a failure. */
int keeper_orders_parse(Slice text, KeeperOrders *orders);
/* The same for a file of them, which is read from its start. */
int keeper_orders_read(int fd, KeeperOrders *orders);
/* Makes such a file. Returns its descriptor, or a negative errno. */
int keeper_orders_store(const KeeperOrders *orders);
void keeper_orders_clear(KeeperOrders *orders);

static inline bool keeper_orders_need_cleanup(const KeeperOrders *orders) {
    return orders->tmp || orders->stop_argv || orders->sandbox.scratch || orders->cgroup;
}

typedef enum KeeperCommand {
    KEEPER_FREEZE = 'F',
    KEEPER_THAW = 'T',
    KEEPER_KILL = 'K',
    KEEPER_NEW_KEYS = 'N', /* with a file of orders whose `env` has them */
    KEEPER_BEGIN = 'B',    /* only to a keeper in a sandbox, with the files of its cgroup */
} KeeperCommand;

typedef enum KeeperEvent {
    KEEPER_STARTED = 1,  /* value: the pid */
    KEEPER_BAD_DIR,      /* value: an errno */
    KEEPER_BAD_COMMAND,  /* value: an errno */
    KEEPER_EXITED,       /* value: a status of waitpid() */
    KEEPER_BAD_TMP,      /* value: an errno */
    KEEPER_BAD_SANDBOX,  /* the cause is the last line of standard error */
    KEEPER_OVER_MEMORY,  /* and so the tree is being killed */
    KEEPER_INSIDE,       /* only to the keeper outside, with the sandbox's network namespace */
    KEEPER_FROZEN,       /* its whole tree has been sent SIGSTOP */
    KEEPER_LOST_NETWORK, /* a helper has ended, and so the server is being stopped */
    KEEPER_HOST,         /* a HostReport follows, in the same write */
} KeeperEvent;

typedef struct KeeperReport {
    int32_t event, value;
} KeeperReport;
