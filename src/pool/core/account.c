#include "pool/core/account.h"

#define RATE_WINDOW (60 * SECOND)

static void account_on_quiet(Timer *timer) {
    Account *account = CONTAINER_OF(timer, Account, recent);

    timer_stop(timer);
    account_unref(&account);
}

int accounts_init(Accounts *accounts, Accounts *whole) {
    *accounts = (Accounts){.whole = whole};
    return timer_queue_init(&accounts->recent_callers, RATE_WINDOW, account_on_quiet);
}

void accounts_clear(Accounts *accounts) {
    if (!accounts->recent_callers.expire)
        return;
    LIST_FOREACH(Timer, timer, &accounts->recent_callers.timers, node)
        account_on_quiet(timer);
    timer_queue_clear(&accounts->recent_callers);
    table_clear(&accounts->by_user);
}

Account *account_ref(Account *account) {
    if (account)
        account->references++;
    return account;
}

static Account *accounts_find_or_add(Accounts *accounts, const Digest *key, Slice user) {
    Account *account = TABLE_FIND(&accounts->by_user, digest_key(key), Account, entry);

    if (account && digest_equal(&account->key, key))
        return account_ref(account);
    if (!(account = malloc(sizeof *account + user.size + 1)))
        return NULL;
    *account = (Account){.accounts = accounts, .key = *key, .references = 1};
    slice_copy_to(account->user, user);
    account->user[user.size] = '\0';
    timer_init(&account->recent);
    table_insert(&accounts->by_user, &account->entry, digest_key(key));
    return account;
}

Account *account_get(Accounts *accounts, Slice user) {
    Digest key = digest_of(user);
    Account *account = accounts_find_or_add(accounts, &key, user);

    if (account && !account->whole &&
        !(account->whole = accounts_find_or_add(accounts->whole, &key, user)))
        account_unref(&account);
    return account;
}

void account_unref(Account **account) {
    for (Account *a = TAKE_PTR(*account), *whole; a && --a->references == 0; a = whole) {
        whole = a->whole;
        table_remove(&a->accounts->by_user, &a->entry);
        free(a);
    }
}

static usec_t share_of_window(unsigned calls_per_minute, size_t n_calls) {
    return n_calls * (RATE_WINDOW / calls_per_minute);
}

/* Allows a burst of one minute's calls. After that, each call waits for its share of a minute. */
usec_t account_spend(Account *account, unsigned calls_per_minute, size_t n_calls) {
    if (calls_per_minute == 0 || n_calls == 0)
        return 0;

    usec_t now = clock_now();
    usec_t until = MAX(account->calls_expire, now) + share_of_window(calls_per_minute, n_calls);
    if (until > now + RATE_WINDOW)
        return until - now - RATE_WINDOW;
    account->calls_expire = until;
    account->references += !timer_running(&account->recent);
    timer_start(&account->recent, &account->accounts->recent_callers);
    return 0;
}

void account_refund(Account *account, unsigned calls_per_minute, size_t n_calls) {
    if (calls_per_minute > 0)
        account->calls_expire -= share_of_window(calls_per_minute, n_calls);
}
