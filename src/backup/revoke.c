/* Revokes the tokens of a restored host: some may have been revoked since the backup was made. */
#include <errno.h>
#include <utime.h>

#include "backup/format.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/config/document.h"
#include "lib/config/tokens.h"
#include "lib/db/schemas.h"
#include "lib/job/scratch.h"
#include "lib/json/json-tree.h"

#define LOGINS_MAX (256 * MIB)

static int remove_file(const char *path) {
    return path && unlink(path) < 0 && errno != ENOENT ? -errno : 0;
}

/*
 * Drops the tokens from the logins file, but keeps its records of removed users. The file is dated
 * back, so that the front holds requests for the portal: a surviving database has later tokens.
 */
static int empty_logins(const char *path) {
    AUTO_BUFFER Buffer old = {0}, new = {0};
    int r = document_read_file(path, LOGINS_MAX, &old);

    for (Slice rest = buffer_slice(&old), text; r == 0 && slice_split(&rest, '\n', &text);) {
        AUTO_JTREE json_object *line = jtree_parse(text);

        if (!json_object_is_type(line, json_type_object))
            continue;
        json_object_object_del(line, "tokens");
        json_object_object_del(line, "limitedTokens");
        jtree_write(&new, line);
        buffer_append_char(&new, '\n');
    }
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    r = new.failed ? -ENOMEM : path_replace_file_with_mode(path, buffer_slice(&new), 0644);
    return r == 0 && utime(path, &(struct utimbuf){0}) < 0 ? -errno : r;
}

bool backup_revoke_tokens(const BackupHost *host) {
    CLEANUP(parts_clear) BackupPart parts[BACKUP_PARTS] = {0};
    int r = parts_find(host, parts);

    if (r == 0 &&
        access(scratch_printf("%s/portal.db", parts_path_of(parts, "portal")), F_OK) == 0) {
        db_choose(&portal_schema, parts_path_of(parts, "portal"), NULL);
        db_begin();
        db_run(
            "INSERT OR IGNORE INTO revoked SELECT id FROM grants UNION SELECT hash FROM tickets");
        db_run("DELETE FROM grants");
        db_run("DELETE FROM tickets");
        db_commit();
        db_close();
    }
    if (r == 0)
        r = empty_logins(parts_path_of(parts, "portal/logins"));
    if (r == 0)
        r = remove_file(parts_path_of(parts, "tokens")
                            ?: scratch_printf("%s/" TOKEN_FILE_NAME, parts[0].path));
    scratch_release();
    if (r < 0)
        log_errno(r, "cannot revoke the tokens");
    return r == 0;
}
