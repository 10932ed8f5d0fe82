/* The installed package of a server, as far as starting a process needs to know of it. */
#pragma once

#include "lib/contract/install.h"
#include "lib/contract/keeper.h"

/* A zeroed Package means none. */
typedef struct Package {
    InstallId id;
    char command[SANDBOX_COMMAND_MAX];
} Package;

typedef struct PackageState {
    Package current;   /* known from the lock file, even while its files are missing */
    bool is_ready;     /* if false, a start waits, or fails with `failure` */
    char failure[640]; /* of the last install attempt; empty during an attempt */
    /* Set by the installer. Called to ask for a retry when a client's start hits `failure`. */
    void (*wanted)(void *owner);
    void *owner;
} PackageState;
