/* The installed package of a server, as far as starting a process needs to know of it. */
#pragma once

#include "lib/contract/install.h"
#include "lib/contract/keeper.h"

/* A zeroed one stands for none. */
typedef struct Package {
    InstallId id;
    char command[SANDBOX_COMMAND_MAX];
} Package;

typedef struct PackageState {
    Package current;   /* known from the lock, also while its files are missing */
    bool is_ready;     /* otherwise a start waits, or fails with the next */
    char failure[640]; /* of the last try to install it; empty during a try */
    /* Set by whoever installs it. A client has met that failure. */
    void (*wanted)(void *owner);
    void *owner;
} PackageState;
