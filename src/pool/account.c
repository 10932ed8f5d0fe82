#include "pool/account.h"

#include "pool/server.h"

void accounts_init(Accounts *accounts) {
    *accounts = (Accounts){0};
    list_init(&accounts->all);
}

void accounts_clear(Accounts *accounts) {
    LIST_FOREACH(Account, account, &accounts->all, node)
        if (timer_running(&account->linger))
            account_on_lingered(&account->linger);
    table_clear(&accounts->by_user);
}

Account *account_ref(Account *account) {
    if (account)
        account->references++;
    return account;
}

static Account *accounts_find_or_add(Accounts *accounts, const Digest *key) {
    Account *account = TABLE_FIND(&accounts->by_user, digest_key(key), Account, entry);

    if (account && digest_equal(&account->key, key))
        return account_ref(account);
    if (!(account = malloc(sizeof *account)))
        return NULL;
    *account = (Account){.accounts = accounts, .key = *key, .references = 1};
    list_init(&account->node);
    timer_init(&account->linger);
    list_append(&accounts->all, &account->node);
    table_insert(&accounts->by_user, &account->entry, digest_key(key));
    return account;
}

Account *account_get(Server *server, Slice user) {
    Digest key = digest_of(user);
    Account *account = accounts_find_or_add(&server->accounts, &key);

    if (account && !account->whole &&
        !(account->whole = accounts_find_or_add(&server->pool->accounts, &key)))
        account_unref(&account);
    return account;
}

void account_unref(Account **account) {
    for (Account *a = TAKE_PTR(*account), *whole; a && --a->references == 0; a = whole) {
        whole = a->whole;
        table_remove(&a->accounts->by_user, &a->entry);
        list_remove(&a->node);
        free(a);
    }
}

/* A minute's calls may come at once. After that, each has to wait for its share of a minute. */
usec_t account_spend(Account *account, Server *server, size_t n_calls) {
    unsigned rate = server->config->access.calls_per_minute;

    if (rate == 0 || n_calls == 0)
        return 0;

    usec_t now = clock_now(),
           until = MAX(account->paid_until, now) + n_calls * (ACCOUNT_RATE_WINDOW / rate);
    if (until > now + ACCOUNT_RATE_WINDOW)
        return until - now - ACCOUNT_RATE_WINDOW;
    account->paid_until = until;
    account->references += !timer_running(&account->linger);
    timer_start(&account->linger, &server->pool->lingering_accounts);
    return 0;
}

void account_on_lingered(Timer *timer) {
    Account *account = CONTAINER_OF(timer, Account, linger);

    timer_stop(timer);
    account_unref(&account);
}
