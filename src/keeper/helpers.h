/* Runs the egress and the injector of one sandbox; see contract/egress.h. */
#pragma once

#include <sys/types.h>

#include "lib/contract/keeper.h"

typedef struct Helper {
    const char *program;
    pid_t pid; /* 0 if it does not run */
    int socket;
} Helper;

typedef struct Helpers {
    Helper egress, injector;
} Helpers;

#define HELPERS_INIT \
    { .egress.socket = -1, .injector.socket = -1 }

/*
 * Starts those that the sandbox needs, and takes out of `orders` and out of their file what only
 * they may have: the keys, and the company's proxy. These two explain a failure on standard error.
 */
bool helpers_start(Helpers *h, KeeperOrders *orders);
bool helpers_await(Helpers *h, int network_namespace);

void helpers_pass_on_keys(const Helpers *h, int file);

/* False if it was one of them, and then says so. */
bool helpers_outlive(Helpers *h, pid_t reaped, int status);
void helpers_kill(Helpers *h);
