/*
 * What one user has of a server, or of the whole pool. Sessions and processes are charged to it
 * when they are made and refunded when they are freed, and it lasts as long as any is.
 */
#pragma once

#include "base/digest.h"
#include "pool/launcher.h"

typedef struct Accounts {
    Table by_user;
    List all;
} Accounts;

struct Account {
    Accounts *accounts;
    TableEntry entry;
    List node;
    Digest key;
    size_t references;
    Account *whole; /* the same user's in the pool; NULL in that one */

    Slots slots;
    unsigned n_sessions, n_stateless;
    usec_t paid_until; /* when its calls so far will have been made up for */
    Timer linger;      /* a reference of its own, for as long as that matters */
};

void accounts_init(Accounts *accounts);
void accounts_clear(Accounts *accounts);

/* With a reference for the caller. NULL without memory. */
Account *account_get(Server *server, Slice user);
Account *account_ref(Account *account);
void account_unref(Account **account);

/* Charges calls to the user's rate. Returns 0, or else how long it is until they would fit. */
usec_t account_spend(Account *account, Server *server, size_t n_calls);

#define ACCOUNT_RATE_WINDOW (60 * SECOND)
void account_on_lingered(Timer *timer);
