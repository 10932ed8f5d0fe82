/*
 * The certificates that a server would trust on its own: the system's, and those that its variables
 * name. The injector verifies hosts against exactly those. The sandbox gets them too, plus our
 * CA's.
 */
#pragma once

#include <openssl/ssl.h>

#include "lib/contract/keeper.h"

typedef struct TrustStore {
    Buffer system, extra; /* PEM, with nothing but certificates */
    Buffer unparsed;      /* an array of Buffer, each with one DER certificate */
} TrustStore;

/* Logs and skips a file that cannot be read. */
void trust_read(TrustStore *t, const KeeperOrders *orders);

int trust_write_files(const TrustStore *t, X509 *authority, const char *scratch);

/*
 * Makes `context` trust the certificates. `t` must outlive it. Parsing them all would take longer
 * than building the sandbox, so each is parsed only when a host's chain names it.
 */
int trust_install(TrustStore *t, SSL_CTX *context);
