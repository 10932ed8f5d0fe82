#include "portal/store/stash.h"

#include <time.h>

#include "lib/base/digest.h"
#include "lib/db/db.h"
#include "portal/store/seal.h"

#define EACH_OWNERS_MAX "500"

static const char *name_of(const char *secret) {
    return scratch_hash(scratch_printf("name\n%s", secret));
}

static Digest key_of(const char *secret) {
    return digest_of(slice_of(scratch_printf("key\n%s", secret)));
}

static void insert(const char *secret, const char *owner, const char *text, int64_t seconds) {
    Digest key = key_of(secret);

    db_run("DELETE FROM stash WHERE hash = $1", name_of(secret));
    db_run("INSERT INTO stash VALUES ($1, $2, $3, $4, $5)", name_of(secret), owner,
           seal(key.bytes, text, ""), scratch_number(time(NULL) + seconds),
           scratch_number(db_serial()));
}

bool stash_claim(const char *secret, int64_t seconds) {
    db_begin();

    bool is_free = !stash_get(secret);
    if (is_free)
        insert(secret, "", "{}", seconds);
    db_commit();
    return is_free;
}

void stash_put(const char *secret, const char *owner, json_object *value, int64_t seconds) {
    db_begin();
    insert(secret, owner, scratch_json_text(value), seconds);
    db_run("DELETE FROM stash WHERE owner = $1 AND serial < (SELECT serial FROM stash WHERE owner "
           "= $1 ORDER BY serial DESC LIMIT 1 OFFSET " EACH_OWNERS_MAX ")",
           owner);
    db_commit();
}

json_object *stash_get(const char *secret) {
    json_object *row = db_row("SELECT sealed FROM stash WHERE hash = $1 AND expires > $2",
                              name_of(secret), scratch_number(time(NULL)));
    Digest key = key_of(secret);

    return row ? scratch_json(jtree_parse(
                     slice_of(seal_open(key.bytes, jtree_get_string(row, "sealed"), ""))))
               : NULL;
}

void stash_drop(const char *secret) {
    db_begin();
    db_run("DELETE FROM stash WHERE hash = $1", name_of(secret));
    db_commit();
}

void stash_expire(void) {
    db_run("DELETE FROM stash WHERE expires <= $1", scratch_number(time(NULL)));
}
