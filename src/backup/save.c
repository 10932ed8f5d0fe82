/* Writes an archive. Symlinks in a server's directories are not followed: it may plant them. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include "backup/format.h"
#include "backup/snapshot.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/db/schemas.h"
#include "lib/json/json-writer.h"

#define TRIES_MAX 3
#define BUSY_MSEC 10000

static const struct {
    const char *name, *part;
    const Schema *schema;
} databases[] = {{"portal/portal.db", "portal", &portal_schema},
                 {"usage/usage.db", "usage", &usage_schema},
                 {"usage/calls.db", "usage", &calls_schema},
                 {"usage/approvals.db", "usage", &approvals_schema}};

typedef struct Saver {
    struct archive *archive;
    struct stat own; /* of the archive file, which is not saved into itself */
    const BackupHost *host;
    const char *file;   /* the archive's, beside which databases are copied */
    const int *exports; /* of PostgreSQL, for each of `databases` */
    Digest sum;
    bool failed;
    bool may_retry; /* if the only failure is a concurrent change */
    bool has_changed;
} Saver;

static void fail(Saver *s, const char *name, const char *cause) {
    if (!s->failed)
        log_error("%.300s: %s", name, cause ?: "it cannot be written");
    s->failed = true;
    /* Otherwise libarchive would pad the last member to its full size. */
    if (s->archive)
        archive_write_fail(s->archive);
}

static void write_header(Saver *s, const char *name, const struct stat *st, const char *target) {
    struct archive_entry *entry = archive_entry_new();

    if (!entry) {
        fail(s, name, strerror(ENOMEM));
        return;
    }
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, st->st_mode & (S_IFMT | ACCESSPERMS));
    archive_entry_set_size(entry, S_ISREG(st->st_mode) ? st->st_size : 0);
    archive_entry_set_mtime(entry, st->st_mtime, 0);
    if (target)
        archive_entry_copy_symlink(entry, target);
    sum_add_header(&s->sum, entry);
    if (archive_write_header(s->archive, entry) < ARCHIVE_WARN)
        fail(s, name, archive_error_string(s->archive));
    archive_entry_free(entry);
}

static volatile sig_atomic_t is_interrupted;

static void on_interrupt(int number) {
    is_interrupted = true;
}

static void write_piece(Saver *s, const char *name, Slice piece) {
    if (is_interrupted && !s->failed)
        fail(s, name, "it was interrupted");
    sum_add(&s->sum, piece);
    if (archive_write_data(s->archive, piece.data, piece.size) < 0)
        fail(s, name, archive_error_string(s->archive));
}

static void write_bytes(Saver *s, const char *name, Slice bytes) {
    write_header(s, name,
                 &(struct stat){.st_mode = S_IFREG | 0600,
                                .st_size = (off_t)bytes.size,
                                .st_mtime = time(NULL)},
                 NULL);
    while (bytes.size > 0 && !s->failed)
        write_piece(s, name, slice_take(&bytes, PIECE_SIZE));
}

static void write_file(Saver *s, const char *name, int fd, const struct stat *st) {
    static char piece[PIECE_SIZE];

    write_header(s, name, st, NULL);
    for (off_t at = 0; at < st->st_size && !s->failed; at += sizeof piece) {
        size_t wanted = (size_t)MIN(st->st_size - at, (off_t)sizeof piece);

        memset(piece, 0, wanted);
        if (pread(fd, piece, wanted, at) < 0)
            fail(s, name, strerror(errno));
        write_piece(s, name, (Slice){piece, wanted});
    }
}

/* The call record may be larger than memory. Returns a descriptor, or -1 with errno set. */
static int make_file_beside(const char *file, Buffer *path) {
    buffer_printf(path, "%s.XXXXXX", file);
    return path->failed ? -1 : mkostemp(path->data, O_CLOEXEC);
}

static void write_copy(Saver *s, const char *name, int fd) {
    struct stat st;

    if (fstat(fd, &st) < 0)
        fail(s, name, strerror(errno));
    else
        write_file(s, name, fd, &st);
}

/* Writes a consistent copy of an SQLite database, read in one transaction. */
static void write_database(Saver *s, const char *name, const char *path) {
    AUTO_BUFFER Buffer copy = {0};
    AUTO_CLOSE int fd = make_file_beside(s->file, &copy);
    sqlite3_stmt *statement = NULL;
    sqlite3 *db = NULL;

    if (fd < 0) {
        fail(s, s->file, strerror(errno));
        return;
    }
    if (sqlite3_open_v2(path, &db, SQLITE_OPEN_READONLY, NULL) != SQLITE_OK ||
        sqlite3_busy_timeout(db, BUSY_MSEC) != SQLITE_OK ||
        sqlite3_prepare_v2(db, "VACUUM INTO ?", -1, &statement, NULL) != SQLITE_OK ||
        sqlite3_bind_text(statement, 1, copy.data, -1, SQLITE_STATIC) != SQLITE_OK ||
        sqlite3_step(statement) != SQLITE_DONE)
        fail(s, path, sqlite3_errmsg(db));
    sqlite3_finalize(statement);
    sqlite3_close(db);
    unlink(copy.data);
    if (!s->failed)
        write_copy(s, name, fd);
}

static bool is_database(const char *name) {
    for (size_t i = 0; i < ELEMENTSOF(databases); i++)
        if (strcmp(name, databases[i].name) == 0)
            return true;
    return false;
}

typedef struct SavedFile {
    int dir;
    const char *base; /* relative to `dir` */
    const char *name; /* in the archive */
    unsigned depth;
    bool follows_links;
} SavedFile;

static void write_item(Saver *s, const SavedFile *item);

/* Takes ownership of `fd`. */
static void write_dir(Saver *s, const SavedFile *item, int fd) {
    DIR *dir = item->depth < DEPTH_MAX ? fdopendir(fd) : NULL;

    if (!dir) {
        fail(s, item->name, item->depth < DEPTH_MAX ? strerror(errno) : "its folders lie too deep");
        close(fd);
        return;
    }
    for (const struct dirent *d; !s->failed && (d = readdir(dir));) {
        AUTO_FREE char *name = path_join(item->name, d->d_name);
        AUTO_BUFFER Buffer path = {0};

        buffer_printf(&path, "%s/%s", item->base, d->d_name);
        if (!name || path.failed)
            fail(s, item->name, strerror(ENOMEM));
        else if (is_database(name))
            write_database(s, name, path.data);
        else if (strcmp(d->d_name, ".") != 0 && strcmp(d->d_name, "..") != 0)
            write_item(s, &(SavedFile){fd, d->d_name, name, item->depth + 1, item->follows_links});
    }
    closedir(dir);
}

/*
 * Takes ownership of `fd`. A writer that the pool cannot freeze, such as a container, is detected
 * by comparing fingerprints afterwards.
 */
static void write_snapshot(Saver *s, const SavedFile *item, int fd) {
    AUTO_CLOSE int lease = -1, dir = fd;

    if (!snapshot_begin(s->host, item->name, &lease)) {
        s->failed = true;
        return;
    }

    Digest before = snapshot_fingerprint(dir, item->name);
    write_dir(s, item, openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));

    Digest after = snapshot_fingerprint(dir, item->name);
    if (s->failed || digest_equal(&before, &after))
        return;
    s->has_changed = true;
    if (!s->may_retry)
        fail(s, item->name,
             "it keeps changing, by something that is no process of a server's; stop that "
             "meanwhile");
    s->failed = true;
}

static void write_item(Saver *s, const SavedFile *item) {
    /* Follow a symlink at the top: an administrator may have moved a part to another disk. */
    int no_links = item->follows_links || item->depth == 0 ? 0 : O_NOFOLLOW;
    char target[PATH_MAX] = "";
    struct stat st;

    if (item->depth > 0 && storage_is_cache(item->name))
        return;
    if (fstatat(item->dir, item->base, &st, no_links ? AT_SYMLINK_NOFOLLOW : 0) < 0) {
        if (errno != ENOENT)
            fail(s, item->name, strerror(errno));
        return;
    }
    if (S_ISLNK(st.st_mode) && readlinkat(item->dir, item->base, target, sizeof target - 1) > 0)
        write_header(s, item->name, &st, target);
    if ((!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode)) ||
        (st.st_dev == s->own.st_dev && st.st_ino == s->own.st_ino))
        return;

    AUTO_CLOSE int fd = openat(item->dir, item->base, O_RDONLY | O_NONBLOCK | O_CLOEXEC | no_links);
    if (fd < 0 || fstat(fd, &st) < 0) {
        if (errno != ENOENT)
            fail(s, item->name, strerror(errno));
    } else if (S_ISDIR(st.st_mode)) {
        write_header(s, item->name, &st, NULL);
        (snapshot_is_needed(item->name) ? write_snapshot : write_dir)(s, item, fd_take(&fd));
    } else if (S_ISREG(st.st_mode))
        write_file(s, item->name, fd, &st);
}

/* Skips names with a dot, which no pool's name has. */
static void write_for_each_pool(Saver *s, const BackupPart *part) {
    const char *prefix = strrchr(part->path, '/') + 1;
    AUTO_FREE char *path = strndup(part->path, (size_t)(prefix - part->path));
    DIR *dir = path ? opendir(path) : NULL;

    if (!dir && errno != ENOENT)
        fail(s, part->path, strerror(errno));
    for (const struct dirent *d; dir && (d = readdir(dir));) {
        Slice pool = slice_of(d->d_name);
        AUTO_FREE char *name =
            slice_eat(&pool, slice_of(prefix)) && pool.size > 0 && !strchr(pool.data, '.')
                ? path_join(part->name, pool.data)
                : NULL;

        if (name)
            write_item(s, &(SavedFile){dirfd(dir), d->d_name, .name = name});
    }
    if (dir)
        closedir(dir);
}

/* From a run's configuration directory, saves only the relay's files: it may hold others too. */
static void write_configuration(Saver *s, const BackupHost *host, const BackupPart *part) {
    static const char *const files[] = {"relay.json", "relay.env", "tokens.json", "pools"};

    for (size_t i = 0; host->config && i < ELEMENTSOF(files); i++) {
        AUTO_FREE char *path = path_join(part->path, files[i]),
                       *name = path_join(part->name, files[i]);

        if (!path || !name)
            fail(s, part->path, strerror(ENOMEM));
        else
            write_item(s, &(SavedFile){AT_FDCWD, path, name, .follows_links = true});
    }
    if (!host->config)
        write_item(s, &(SavedFile){AT_FDCWD, part->path, part->name, .follows_links = true});
}

static void write_all(Saver *s, const BackupHost *host) {
    CLEANUP(parts_clear) BackupPart parts[BACKUP_PARTS] = {0};
    AUTO_BUFFER Buffer head = {0};
    DigestText sum;

    jwrite_line(&head,
                J_OBJECT(NULL, J_INT("format", FORMAT), J_STRING("version", PACKAGE_VERSION)));
    if (head.failed || parts_find(host, parts) < 0)
        fail(s, "the archive", strerror(ENOMEM));
    write_bytes(s, FORMAT_MEMBER, buffer_slice(&head));
    for (const BackupPart *part = parts; part < parts + BACKUP_PARTS && !s->failed; part++)
        if (part->path && part->kind == PART_PREFIX)
            write_for_each_pool(s, part);
        else if (part->path && strcmp(part->name, "config") == 0)
            write_configuration(s, host, part);
        else if (part->path)
            write_item(s, &(SavedFile){AT_FDCWD, part->path, .name = part->name});
    for (size_t i = 0; s->host->database && i < ELEMENTSOF(databases); i++)
        write_copy(s, databases[i].name, s->exports[i]);
    write_bytes(s, SUM_MEMBER, digest_format(&s->sum, &sum));
}

/* An existing archive of that name is replaced only once the new one is complete. */
static Saver try_to_save(Saver s, const char *file) {
    AUTO_BUFFER Buffer draft = {0};
    struct stat st;

    s.archive = archive_write_new();
    buffer_printf(&draft, "%s.XXXXXX", file);

    bool is_usable = lstat(file, &st) < 0 || S_ISREG(st.st_mode);
    AUTO_CLOSE int fd =
        draft.failed || !s.archive || !is_usable ? -1 : mkostemp(draft.data, O_CLOEXEC);
    if (fd < 0 || fstat(fd, &s.own) < 0)
        fail(&s, file, is_usable ? strerror(errno) : "it is there, and is no plain file");
    else if (archive_write_set_format_gnutar(s.archive) < 0 ||
             archive_write_add_filter_gzip(s.archive) < 0 ||
             archive_write_open_fd(s.archive, fd) < 0)
        fail(&s, file, archive_error_string(s.archive));
    else
        write_all(&s, s.host);
    if (!s.failed && archive_write_close(s.archive) < 0)
        fail(&s, file, archive_error_string(s.archive));
    archive_write_free(s.archive);
    if (!s.failed && (fsync(fd) < 0 || rename(draft.data, file) < 0))
        fail(&s, file, strerror(errno));
    if (s.failed && fd >= 0)
        unlink(draft.data);
    return s;
}

/*
 * Exports PostgreSQL as SQLite files, which a restored host imports into an empty PostgreSQL. Exits
 * on failure.
 */
static void export_databases(const BackupHost *host, const char *file, int *exports) {
    CLEANUP(parts_clear) BackupPart parts[BACKUP_PARTS] = {0};

    if (parts_find(host, parts) < 0)
        db_fatal(strerror(ENOMEM));
    for (size_t i = 0; i < ELEMENTSOF(databases); i++) {
        AUTO_BUFFER Buffer path = {0};

        if ((exports[i] = make_file_beside(file, &path)) < 0)
            db_fatal(scratch_printf("%s: %s", file, strerror(errno)));
        db_choose(databases[i].schema, parts_path_of(parts, databases[i].part), host->database);
        db_export(path.data);
    }
    scratch_release();
}

bool backup_save(const BackupHost *host, const char *file) {
    int exports[ELEMENTSOF(databases)];
    Saver s = {.has_changed = true};

    if (host->database)
        export_databases(host, file, exports);
    /* Survive these signals to remove the temporary file, which holds every secret. */
    signal(SIGTERM, on_interrupt);
    signal(SIGPIPE, SIG_IGN);
    for (int tries = 1; s.has_changed && tries <= TRIES_MAX; tries++)
        s = try_to_save(
            (Saver){.host = host, .file = file, .exports = exports, .may_retry = tries < TRIES_MAX},
            file);
    if (s.failed)
        log_error("no archive has been written, since it would not be whole");
    for (size_t i = 0; host->database && i < ELEMENTSOF(databases); i++)
        close(exports[i]);
    return !s.failed;
}
