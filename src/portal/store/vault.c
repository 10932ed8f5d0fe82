#include "portal/store/vault.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>

#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/db/db.h"
#include "portal/store/seal.h"
#include "portal/store/settings.h"

#define KEY_FILE "credentials.key"

static uint8_t key[SEAL_KEY_SIZE];
static bool has_key;

static const char *key_as_text(void) {
    char text[2 * sizeof key + 1];

    return scratch_printf("%s", hex_format((Slice){(char *)key, sizeof key}, text).data);
}

static int read_key(const char *path) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER Buffer bytes = {0};
    int r = fd < 0 ? -errno : buffer_read_fd(&bytes, fd, KIB);
    Slice text = slice_trim(text_skip_bom(buffer_slice(&bytes)));

    return r < 0 ? r : text.size == 2 * sizeof key && hex_parse(text, key) ? 0 : -EBADMSG;
}

static const char *wanted_hash(void) {
    return jtree_get_bytes(db_row("SELECT hash FROM sealing"), "hash").data;
}

/*
 * A lost key may be replaced once no credential sealed with it is left. Not in a cluster, where
 * another node has the key.
 */
static bool may_choose_key(int error) {
    return !wanted_hash() || (error == -ENOENT && !db_is_shared() &&
                              !db_row("SELECT 1 FROM credentials WHERE owner <> '' LIMIT 1"));
}

static int choose_key(const char *path) {
    db_begin();

    int r = read_key(path);
    bool may_choose = may_choose_key(r);
    if (may_choose && r == -ENOENT) {
        randombytes_buf(key, sizeof key);
        r = path_replace_file(path, slice_of(scratch_printf("%s\n", key_as_text())));
    }
    if (may_choose && r == 0) {
        db_run("DELETE FROM sealing");
        db_run("INSERT INTO sealing VALUES ($1)", scratch_hash(key_as_text()));
    }
    db_commit();
    return r;
}

const char *vault_problem(void) {
    const char *path = scratch_take(path_join(portal_settings.state, KEY_FILE));
    int r = has_key ? 0 : read_key(path);

    if (!has_key && may_choose_key(r))
        r = choose_key(path);
    else if (r == -ENOENT)
        r = read_key(path); /* another job may have made it since we looked */
    if (r == -ENOENT && db_is_shared())
        return scratch_printf(
            "this node lacks the key of the credentials: copy it from another node to %s", path);
    if (r < 0)
        return scratch_printf("the key of the credentials cannot be used: %s: %s", path,
                              r == -EBADMSG ? "it is damaged" : strerror(-r));
    has_key = has_key || strcmp(wanted_hash() ?: "", scratch_hash(key_as_text())) == 0;
    return has_key
               ? NULL
               : scratch_printf("%s is not the key that the credentials were sealed with", path);
}

const char *vault_seal(const char *text, const char *context) {
    if (!has_key)
        db_fatal("cannot seal a credential");
    return seal(key, text, context);
}

const char *vault_open(const char *sealed, const char *context) {
    return has_key ? seal_open(key, sealed, context) : NULL;
}
