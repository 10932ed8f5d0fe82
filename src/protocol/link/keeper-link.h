/*
 * What a pool and a keeper say to each other.
 *
 * The keeper gets the server's pipes as descriptors 0 to 2, a socket as 3, and its orders in a
 * file as 4, so that neither arguments nor secrets show in its command line or environment. It
 * writes reports to the socket. It reads a KeeperCommand from each byte there, and the end of that
 * input tells it to stop the server. One that shares a layer gets a socket for that as 5.
 */
#pragma once

#include "base/buffer.h"

enum { KEEPER_LIFELINE_FD = 3, KEEPER_ORDERS_FD = 4, KEEPER_LAYER_FD = 5 };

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

typedef enum Network { NETWORK_OPEN, NETWORK_NONE, NETWORK_LISTED } Network;

/* Where the proxy for NETWORK_LISTED is, inside the sandbox. */
#define SANDBOX_PROXY_PORT 3128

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
    char *package;           /* what is seen as SANDBOX_PACKAGE, or NULL */
    uint64_t package_access; /* a PackageAccess */
    char **layers;           /* the one to mount, and those to merge into it */
} SandboxOrders;

/* Below `scratch`: what is seen as /tmp, and a home for a process that has none that lasts. */
#define SCRATCH_TMP "tmp"
#define SCRATCH_HOME "home"

typedef struct KeeperOrders {
    usec_t stop_timeout;
    char *cwd;   /* NULL to stay */
    char *tmp;   /* a folder to make first and to remove last, or NULL */
    char **argv; /* NULL to do no more than clean up after another keeper */
    char **stop_argv, **env;
    uint64_t memory_max;  /* 0 for no limit */
    uint64_t is_filtered; /* see sandbox/filter.h */
    SandboxOrders sandbox;

    /* These are for the marks, and are not written themselves. */
    char **values; /* "user.NAME=VALUE" */
    const char *server_data, *user_data;
} KeeperOrders;

/* Replaces the marks. `tmp` is left out unless one of them asks for it, or `argv` is NULL. */
void keeper_orders_write(Buffer *out, const KeeperOrders *orders, const char *id);

/* Fills a zeroed KeeperOrders, which must be cleared also after a failure. */
int keeper_orders_parse(Slice text, KeeperOrders *orders);
void keeper_orders_clear(KeeperOrders *orders);

static inline bool keeper_orders_need_cleanup(const KeeperOrders *orders) {
    return orders->tmp || orders->stop_argv || orders->sandbox.scratch;
}

typedef enum KeeperCommand {
    KEEPER_FREEZE = 'F',
    KEEPER_THAW = 'T',
    KEEPER_KILL = 'K'
} KeeperCommand;

typedef enum KeeperEvent {
    KEEPER_STARTED = 1, /* value: the pid */
    KEEPER_BAD_FOLDER,  /* value: an errno */
    KEEPER_BAD_COMMAND, /* value: an errno */
    KEEPER_EXITED,      /* value: a status of waitpid() */
    KEEPER_BAD_TMP,     /* value: an errno */
    KEEPER_BAD_SANDBOX, /* the cause is the last line of standard error */
    KEEPER_OVER_MEMORY, /* and so the tree is being killed */
    KEEPER_INSIDE,      /* only from a keeper in a sandbox to the one outside */
    KEEPER_FROZEN,      /* its whole tree has been sent SIGSTOP */
} KeeperEvent;

#define KEEPER_REPORTS_MAX 16

/* Written in one piece, so a read never ends inside one. */
typedef struct KeeperReport {
    int32_t event, value;
} KeeperReport;
