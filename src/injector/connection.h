/*
 * One connection from the sandbox to an address that may belong to a host in sandbox.secrets. If
 * its ClientHello names such a host, it is decrypted and rewritten. Otherwise it is tunnelled
 * untouched.
 *
 * Throughout the injector, "server" is the sandboxed MCP server, which is the client of this
 * connection, and "host" is the remote end.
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

/* Takes ownership of both sockets. The connection frees itself when it ends. */
void connection_open(Injector *injector, const InjectorMessage *message, int server, int host);
