/*
 * Whom a server would trust by itself: the system's certificates, and those that its variables
 * name. The injector verifies hosts against just those. The sandbox gets them too, and our
 * authority's.
 */
#pragma once

#include <openssl/ssl.h>

#include "lib/contract/keeper.h"

typedef struct TrustStore {
    Buffer system, extra; /* as PEM, with nothing but certificates */
    Buffer unparsed;      /* of Buffer, each with one of them as DER */
} TrustStore;

/* A file that cannot be read is left out, and logged. */
void trust_read(TrustStore *t, const KeeperOrders *orders);

int trust_write_files(const TrustStore *t, X509 *authority, const char *scratch);

/*
 * From now on that context trusts them, and `t` must last. Parsing them all would take longer than
 * building the sandbox, so each is parsed when a host's chain names it.
 */
int trust_install(TrustStore *t, SSL_CTX *context);
