/* Reads an archive: once to check all of it, and then again to write its files. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "backup/format.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/tokens.h"
#include "lib/json/json-tree.h"

typedef struct Restorer {
    const BackupHost *host;
    const char *file;
    BackupPart *parts;
    struct archive *in;
    struct archive *disk; /* NULL during the checking pass */
    Digest sum;
    Buffer made;      /* the paths created so far, each NUL-terminated */
    Buffer objection; /* why this host cannot take the archive; reported only if that is intact */
} Restorer;

static bool refuse_as_damaged(const Restorer *r, const char *why) {
    log_error("%s is damaged, or is no backup of mcp-relay: %s", r->file,
              why ?: "it cannot be read");
    return false;
}

/* Reads PIECE_SIZE bytes, or fewer only at the end of the member. */
static bool read_piece(Restorer *r, Slice *piece) {
    static char bytes[PIECE_SIZE];
    la_ssize_t size = 1;

    for (*piece = (Slice){bytes, 0}; piece->size < sizeof bytes && size > 0;
         piece->size += (size_t)size)
        if ((size = archive_read_data(r->in, bytes + piece->size, sizeof bytes - piece->size)) < 0)
            return refuse_as_damaged(r, archive_error_string(r->in));
    return true;
}

static bool check_format(Restorer *r, struct archive_entry *entry) {
    Slice text;

    if (!slice_is(slice_of(archive_entry_pathname(entry)), FORMAT_MEMBER))
        return refuse_as_damaged(r, "it does not begin as one");
    if (!read_piece(r, &text))
        return false;
    sum_add_header(&r->sum, entry);
    sum_add(&r->sum, text);

    AUTO_JTREE json_object *head = jtree_parse(text);
    int64_t format = jtree_get_int(head, "format");
    if (format < 1)
        return refuse_as_damaged(r, "it does not name its format");
    /* The stores in the archive have formats of their own, so check the release too. */
    if (format <= FORMAT && strverscmp(jtree_get_string(head, "version"), PACKAGE_VERSION) <= 0) {
        jtree_put_int(head, "time", archive_entry_mtime(entry));
        return !r->disk || puts(json_object_to_json_string(head)) >= 0;
    }
    log_error("%s is from a later release (%.32s); upgrade this host first", r->file,
              jtree_get_string(head, "version"));
    return false;
}

static bool is_plain_name(const char *name) {
    AUTO_FREE char *normal = path_normalize(name);

    return normal && strcmp(normal + 1, name) == 0;
}

/*
 * Writes the member's destination to `path`, which stays empty if this host has no place for it.
 * Returns false for a name that no backup contains.
 */
static bool find_place(Restorer *r, const char *name, Buffer *path) {
    for (const BackupPart *part = r->parts; part < r->parts + BACKUP_PARTS; part++) {
        if (!path_is_within(name, part->name))
            continue;

        const char *rest = name + strlen(part->name);
        if (part->kind == PART_PREFIX && (!*rest++ || *rest == '.'))
            return false;
        if (part->path)
            buffer_printf(path, "%s%s", part->path, rest);
        else if (r->objection.size == 0 && strcmp(name, "relay.env") != 0)
            buffer_printf(&r->objection, "its configuration is %s",
                          path_is_within(name, "config")
                              ? "a folder: give --config a name that does not end in .json"
                              : "one file: give --config a name that ends in .json, and --state");
        return true;
    }
    return false;
}

/* A restore replaces nothing but a fresh installation's default configuration and lock files. */
static void check_place(Restorer *r, const char *name, const char *path, mode_t type) {
    bool may_replace = !r->host->state &&
                       MATCHES_ANY(name, "config", "config/*", "sessions/*/.lock", "hub/.lock") &&
                       strcmp(name, "config/" TOKEN_FILE_NAME) != 0;
    struct stat st;

    if (r->objection.size == 0 && !may_replace && lstat(path, &st) == 0 &&
        (type != AE_IFDIR || !S_ISDIR(st.st_mode)))
        buffer_printf(&r->objection, "%s is there already, and a restore replaces nothing", path);
}

static bool fail_to_write(Restorer *r, const char *path) {
    log_error("%s: %s", path, archive_error_string(r->disk) ?: "it cannot be written");
    return false;
}

static bool begin_writing(Restorer *r, struct archive_entry *entry, const char *path) {
    struct stat st;

    if (lstat(path, &st) < 0) {
        buffer_append(&r->made, (Slice){path, strlen(path) + 1});
    } else if (!r->host->state && !path_is_within(path, r->parts[0].path) &&
               lchown(path, 0, 0) < 0) {
        /*
         * Hand it to root: systemd chowns a state directory's files only if the unit does not own
         * the directory yet.
         */
        log_errno(-errno, "%s", path);
        return false;
    }
    archive_entry_copy_pathname(entry, path);
    return archive_write_header(r->disk, entry) == ARCHIVE_OK || fail_to_write(r, path);
}

/* Removes what a failed restore has created, which would block a second attempt. */
static void remove_made(const Restorer *r) {
    for (Slice rest = buffer_slice(&r->made), path; slice_split(&rest, '\0', &path);)
        if (unlink(path.data) < 0 && errno == EISDIR)
            path_remove_tree(path.data);
}

/* Extraction follows no symlinks, so those in the path to each part are resolved now. */
static int resolve_parts(BackupPart *parts) {
    for (BackupPart *part = parts; part < parts + BACKUP_PARTS; part++) {
        if (!part->path)
            continue;

        AUTO_FREE char *given = TAKE_PTR(part->path), *dir = NULL;
        char *slash = strrchr(given, '/');
        if (part->kind == PART_PREFIX) {
            *slash = '\0';
            part->path = (dir = path_resolve(given)) ? path_join(dir, slash + 1) : NULL;
        } else
            part->path = path_resolve(given);
        if (!part->path)
            return -ENOMEM;
    }
    return 0;
}

static bool take_member(Restorer *r, struct archive_entry *entry) {
    AUTO_FREE char *name = strdup(archive_entry_pathname(entry) ?: "");
    mode_t type = archive_entry_filetype(entry);
    AUTO_BUFFER Buffer path = {0};
    Slice piece;

    /* tar ends a directory's name with a slash. */
    if (name && *name && name[strlen(name) - 1] == '/')
        name[strlen(name) - 1] = '\0';
    if (!name || !is_plain_name(name) || !find_place(r, name, &path) || path.failed ||
        archive_entry_hardlink(entry) ||
        (type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK) ||
        (archive_entry_perm(entry) & ~(mode_t)ACCESSPERMS))
        return refuse_as_damaged(r, "it holds something that no backup does");
    archive_entry_copy_pathname(entry, name);
    sum_add_header(&r->sum, entry);

    bool writes = r->disk && path.size > 0;
    if (!r->disk && path.size > 0)
        check_place(r, name, path.data, type);
    if (writes && !begin_writing(r, entry, path.data))
        return false;
    while (read_piece(r, &piece)) {
        if (piece.size == 0)
            return !writes || archive_write_finish_entry(r->disk) == ARCHIVE_OK ||
                   fail_to_write(r, path.data);
        sum_add(&r->sum, piece);
        if (writes && archive_write_data(r->disk, piece.data, piece.size) != (la_ssize_t)piece.size)
            return fail_to_write(r, path.data);
    }
    return false;
}

static bool take_all(Restorer *r) {
    struct archive_entry *entry;
    DigestText sum;
    Slice text;

    for (bool is_first = true;; is_first = false) {
        if (archive_read_next_header(r->in, &entry) != ARCHIVE_OK)
            return refuse_as_damaged(r, archive_error_string(r->in) ?: "it ends early");
        if (!is_first && slice_is(slice_of(archive_entry_pathname(entry)), SUM_MEMBER))
            return read_piece(r, &text) && (slice_equal(text, digest_format(&r->sum, &sum)) ||
                                            refuse_as_damaged(r, "its sum is wrong"));
        if (!(is_first ? check_format : take_member)(r, entry))
            return false;
    }
}

static bool read_archive(Restorer *r, int fd) {
    r->sum = (Digest){{0}};
    if (!(r->in = archive_read_new()))
        return false;
    archive_read_support_filter_gzip(r->in);
    archive_read_support_format_tar(r->in);

    bool ok =
        lseek(fd, 0, SEEK_SET) == 0 && archive_read_open_fd(r->in, fd, PIECE_SIZE) == ARCHIVE_OK
            ? take_all(r)
            : refuse_as_damaged(r, archive_error_string(r->in));
    archive_read_free(r->in);
    return ok;
}

bool backup_restore(const BackupHost *host, const char *file, bool for_real) {
    CLEANUP(parts_clear) BackupPart parts[BACKUP_PARTS] = {0};
    AUTO_CLOSE int fd = open(file, O_RDONLY | O_CLOEXEC);
    Restorer r = {host, file, .parts = parts};

    if (fd < 0 || parts_find(host, parts) < 0 || resolve_parts(parts) < 0) {
        log_errno(-errno, "%s", file);
        return false;
    }

    bool ok = read_archive(&r, fd);
    if (ok && r.objection.size > 0)
        log_error("%s cannot be restored here: %s", file, buffer_string(&r.objection));
    ok &= r.objection.size == 0;
    buffer_clear(&r.objection);
    if (!ok || !for_real || !(r.disk = archive_write_disk_new()))
        return ok && !for_real;

    /* A symlink in the archive must not redirect a later member. */
    archive_write_disk_set_options(r.disk, ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME |
                                               ARCHIVE_EXTRACT_SPARSE |
                                               ARCHIVE_EXTRACT_SECURE_SYMLINKS);
    ok = read_archive(&r, fd) &&
         (archive_write_close(r.disk) == ARCHIVE_OK || fail_to_write(&r, "the last folders"));
    archive_write_free(r.disk);
    if (!ok)
        remove_made(&r);
    buffer_clear(&r.made);
    sync();
    return ok;
}
