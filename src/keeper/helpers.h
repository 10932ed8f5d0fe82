/* Runs the egress and the injector of one sandbox; see lib/contract/egress.h. */
#pragma once

#include <sys/types.h>

#include "lib/contract/keeper.h"

typedef struct Helper {
    const char *program;
    pid_t pid; /* 0 if it is not running */
    int socket;
} Helper;

typedef struct Helpers {
    Helper egress, injector;
} Helpers;

#define HELPERS_INIT \
    { .egress.socket = -1, .injector.socket = -1 }

/*
 * Starts the helpers that the sandbox needs, and removes from `orders` and from the orders file
 * what only they may have: the keys, and the proxy variables. These two explain a failure on
 * standard error.
 */
bool helpers_start(Helpers *h, KeeperOrders *orders);
bool helpers_await(Helpers *h, int network_namespace);

void helpers_pass_on_keys(const Helpers *h, int file);

/* Returns false if the reaped process was a helper. Reports one that was killed by a signal. */
bool helpers_outlive(Helpers *h, pid_t reaped, int status);
void helpers_kill(Helpers *h);
