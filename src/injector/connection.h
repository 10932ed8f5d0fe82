/*
 * One connection from the sandbox to an address that may be a named host's. If its TLS names such a
 * host, it is decrypted and rewritten. Any other is passed on untouched.
 */
#pragma once

#include "injector/keyring.h"
#include "injector/tls.h"
#include "lib/base/timer.h"
#include "lib/base/tunnel.h"
#include "lib/contract/egress.h"

typedef struct Injector {
    Keyring keyring;
    Tls tls;
    Tunnels tunnels;
    TimerQueue handshakes;
    size_t n_connections;
} Injector;

int injector_init_connections(Injector *injector);

/* Takes both sockets. It frees itself when it is over. */
void connection_open(Injector *injector, const InjectorMessage *message, int server, int host);
