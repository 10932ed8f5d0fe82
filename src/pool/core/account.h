/*
 * What one user has of a server, or of the whole pool. Sessions and processes are charged to it
 * when they are made and refunded when they are freed, and it lasts as long as any is.
 */
#pragma once

#include "lib/base/digest.h"
#include "lib/base/table.h"
#include "lib/base/timer.h"
#include "pool/core/slots.h"

typedef struct Accounts {
    struct Accounts *whole; /* the pool's; NULL in that one */
    Table by_user;
    TimerQueue recent_callers;
} Accounts;

typedef struct Account {
    Accounts *accounts;
    TableEntry entry;
    Digest key;
    size_t references;
    struct Account *whole; /* the same user's in the pool; NULL in that one */

    Slots slots;
    unsigned n_sessions, n_stateless;
    usec_t calls_expire; /* when its calls so far will no longer count against its rate */
    Timer recent;        /* holds a reference until then */
    char user[];
} Account;

/* It must be cleared also after a failure. */
int accounts_init(Accounts *accounts, Accounts *whole);
void accounts_clear(Accounts *accounts);

/* One of a server's, with a reference for the caller. NULL without memory. */
Account *account_get(Accounts *accounts, Slice user);
Account *account_ref(Account *account);
void account_unref(Account **account);

/* Counts calls against a rate. Returns 0, or else how long it is until they would fit. */
usec_t account_spend(Account *account, unsigned calls_per_minute, size_t n_calls);

/* Takes back what account_spend() has just counted. */
void account_refund(Account *account, unsigned calls_per_minute, size_t n_calls);
