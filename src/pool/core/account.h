/*
 * One user's usage of a server, or of the whole pool. Sessions and processes are charged to an
 * account when they are created and refunded when they are freed. An account lives as long as
 * anything is charged to it.
 */
#pragma once

#include "lib/base/digest.h"
#include "lib/base/table.h"
#include "lib/base/timer.h"
#include "pool/core/slots.h"

typedef struct Accounts {
    struct Accounts *whole; /* the pool's table; NULL if this is that table */
    Table by_user;
    TimerQueue recent_callers;
} Accounts;

typedef struct Account {
    Accounts *accounts;
    TableEntry entry;
    Digest key;
    size_t references;
    struct Account *whole; /* the same user's pool-wide account; NULL if this is that account */

    Slots slots;
    unsigned n_sessions, n_stateless, n_prefetches;
    usec_t calls_expire; /* when the calls so far stop counting against the rate limit */
    Timer recent;        /* holds a reference until `calls_expire` has passed */
    char user[];
} Account;

/* Call accounts_clear() even if this fails. */
int accounts_init(Accounts *accounts, Accounts *whole);
void accounts_clear(Accounts *accounts);

/* Returns a new reference to the user's account with a server, or NULL if out of memory. */
Account *account_get(Accounts *accounts, Slice user);
Account *account_ref(Account *account);
void account_unref(Account **account);

/* Counts calls against the rate limit. Returns 0, or the time to wait until they would fit. */
usec_t account_spend(Account *account, unsigned calls_per_minute, size_t n_calls);

/* Takes back what account_spend() has just counted. */
void account_refund(Account *account, unsigned calls_per_minute, size_t n_calls);
