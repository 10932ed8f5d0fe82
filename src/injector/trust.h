/*
 * Whom a server would trust by itself: the system's certificates, and those that its variables
 * name. The injector verifies hosts against just those. The sandbox gets them too, and our
 * authority's.
 */
#pragma once

#include <openssl/x509.h>

#include "protocol/link/keeper-link.h"

/* Both as PEM, with nothing but certificates. */
typedef struct Trust {
    Buffer system, extra;
} Trust;

/* A file that cannot be read is left out, and logged. */
void trust_read(Trust *t, const KeeperOrders *orders);
void trust_clear(Trust *t);

int trust_write_files(const Trust *t, X509 *authority, const char *scratch);
bool trust_fill_store(const Trust *t, X509_STORE *store);
