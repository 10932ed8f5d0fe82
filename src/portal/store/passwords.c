#include "portal/store/passwords.h"

#include <sodium.h>
#include <time.h>

#include "lib/base/text.h"
#include "lib/db/db.h"
#include "portal/store/settings.h"

#define CHARACTERS_MIN 8
#define SIZE_MAX_BYTES 1024

/* The minimum that OWASP recommends, since several requests may hash at once. */
#define ARGON_PASSES 2
#define ARGON_MEMORY (19 * MIB)

/*
 * Limits on failures in one window. No limit applies to an address alone, since behind a proxy
 * everyone has the same address. An address with many failures only gets fewer tries for each name.
 */
#define FOR_NAME_AT_ADDRESS 10
#define FOR_NAME_AT_BAD_ADDRESS 2
#define BAD_ADDRESS 100
#define FOR_NAME 100

const char *password_fault(const char *password, const char *user) {
    if (text_count_characters(slice_of(password)) < CHARACTERS_MIN)
        return scratch_printf("A password needs at least %d characters.", CHARACTERS_MIN);
    if (strlen(password) > SIZE_MAX_BYTES)
        return scratch_printf("A password may have at most %d bytes.", SIZE_MAX_BYTES);
    return strcasecmp(password, user) == 0 ? "A password must not be the name." : NULL;
}

const char *password_hash(const char *password) {
    char hash[crypto_pwhash_STRBYTES];

    if (crypto_pwhash_str(hash, password, strlen(password), ARGON_PASSES, ARGON_MEMORY) != 0)
        db_fatal("out of memory");
    return scratch_printf("%s", hash);
}

bool password_matches(const char *hash, const char *password) {
    return *hash && crypto_pwhash_str_verify(hash, password, strlen(password)) == 0;
}

/* Each guess is counted before it is checked, or concurrent guesses would all pass the limit. */
static int64_t count(const char *key, int change) {
    return jtree_get_int(
        db_row("INSERT INTO guesses VALUES ($1, $2, $3) ON CONFLICT (hash) DO UPDATE SET failures "
               "= guesses.failures + excluded.failures RETURNING failures",
               scratch_hash(key), scratch_number(change),
               scratch_number(time(NULL) + ATTEMPT_WINDOW_MINUTES * MINUTE_SECONDS)),
        "failures");
}

PasswordResult password_try(const PasswordAttempt *attempt, const char *hash) {
    /* The guesses at a password that has been replaced do not count against the new one. */
    const char *name = scratch_printf("name\n%s\n%s", attempt->user, hash),
               *address = scratch_printf("address\n%s", attempt->address);
    const char *own = scratch_printf("%s\n%s", name, attempt->known_browser ?: address);
    bool may_try;

    db_begin();
    db_run("DELETE FROM guesses WHERE expires <= $1", scratch_number(time(NULL)));
    if (attempt->known_browser) {
        may_try = count(own, 1) <= FOR_NAME_AT_ADDRESS;
    } else {
        int64_t limit =
            count(address, 1) > BAD_ADDRESS ? FOR_NAME_AT_BAD_ADDRESS : FOR_NAME_AT_ADDRESS;

        may_try = count(own, 1) <= limit && count(name, 1) <= FOR_NAME;
    }
    db_commit();
    if (!may_try)
        return PASSWORD_NOT_TRIED;

    if (!*hash)
        password_hash(attempt->password);
    if (!password_matches(hash, attempt->password))
        return PASSWORD_WRONG;

    db_begin();
    db_run("DELETE FROM guesses WHERE hash = $1", scratch_hash(own));
    if (!attempt->known_browser) {
        count(address, -1);
        count(name, -1);
    }
    db_commit();
    return PASSWORD_RIGHT;
}
