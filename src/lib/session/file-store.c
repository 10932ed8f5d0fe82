#include "lib/session/file-store.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <systemd/sd-id128.h>

#include "lib/base/list.h"
#include "lib/base/path.h"

#define SUFFIX ".json"
#define DRAFT ".draft"
#define CONGESTION (4 * MIB)
#define UNSYNCED_MAX 1024

/*
 * The file that is locked while the store is open. Its first byte says how far the other files can
 * be trusted, and the boot id follows.
 */
#define SEAL ".lock"
enum { SEAL_CLOSED = 'c', SEAL_OPEN = 'o', SEAL_BEHIND = 'b' };

/* Tracks unwritten urgent changes. In every state but STORE_CURRENT, the seal is SEAL_BEHIND. */
typedef enum StoreState {
    STORE_CURRENT,
    STORE_EXPECTING,   /* the caller has yet to put urgent changes */
    STORE_CATCHING_UP, /* urgent changes are queued, but not yet written */
    STORE_DAMAGED,     /* an urgent write has failed, and every file must be rewritten */
} StoreState;

/* What the thread is to do once it has no file to write. */
typedef enum WriterOrder { WRITER_WAIT, WRITER_LOOK_AGAIN, WRITER_EXIT } WriterOrder;

typedef struct FileChange {
    List node;
    char name[32];
    bool removes, urgent;
    size_t size;
    char content[];
} FileChange;

struct FileStore {
    char *path;
    int dir, seal;
    bool was_stale;   /* when it was opened */
    pthread_t thread; /* 0 until it runs */

    /* Used only by the writer thread. */
    List unsynced;
    size_t n_unsynced;
    List unremoved; /* failed removals: a leftover record would revive its session */

    pthread_mutex_t mutex;
    pthread_cond_t wake;
    List changes;
    size_t waiting, n_urgent;
    StoreState state;
    WriterOrder order;
    int error; /* -ESTALE is sticky */
};

/* These three are called with the mutex held. */
static void note_error(FileStore *s, int error) {
    if (error < 0 && s->error != -ESTALE)
        s->error = error;
}

static void write_seal(FileStore *s, char seal) {
    if (pwrite(s->seal, &seal, 1, 0) < 0)
        note_error(s, -errno);
}

static void set_state(FileStore *s, StoreState state) {
    if (state == STORE_CATCHING_UP && s->n_urgent == 0)
        state = STORE_CURRENT;
    if ((state == STORE_CURRENT) != (s->state == STORE_CURRENT))
        write_seal(s, state == STORE_CURRENT ? SEAL_OPEN : SEAL_BEHIND);
    s->state = state;
}

static int change_apply(const FileChange *change, int dir) {
    if (change->removes)
        return unlinkat(dir, change->name, 0) < 0 && errno != ENOENT ? -errno : 0;

    AUTO_CLOSE int fd =
        openat(dir, DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    ssize_t size = fd < 0 ? -1 : write(fd, change->content, change->size);

    if (size != (ssize_t)change->size)
        return size < 0 ? -errno : -ENOSPC;
    return renameat(dir, DRAFT, dir, change->name) < 0 ? -errno : 0;
}

/* This and the next two are called with the mutex held, and drop it during I/O. */
static void file_store_write_one(FileStore *s, FileChange *change) {
    list_remove(&change->node);
    pthread_mutex_unlock(&s->mutex);
    /* Cancel failed removals of this file, or their retry would delete the new record. */
    if (!change->removes)
        LIST_FOREACH(FileChange, old, &s->unremoved, node)
            if (strcmp(old->name, change->name) == 0) {
                list_remove(&old->node);
                free(old);
            }
    int r = change_apply(change, s->dir);
    pthread_mutex_lock(&s->mutex);

    note_error(s, r);
    s->waiting -= sizeof *change + change->size;
    s->n_urgent -= change->urgent;
    set_state(s, change->urgent && r < 0 ? STORE_DAMAGED : s->state);
    if (change->removes && r < 0) {
        list_append(&s->unremoved, &change->node);
        return;
    }
    /* The rest are left to the kernel's own write-back. */
    if (s->n_unsynced >= UNSYNCED_MAX) {
        free(change);
        return;
    }
    FileChange *name_only = realloc(change, sizeof *change) ?: change;
    list_init(&name_only->node);
    list_append(&s->unsynced, &name_only->node);
    s->n_unsynced++;
}

static void file_store_sync_one(FileStore *s, FileChange *change) {
    pthread_mutex_unlock(&s->mutex);
    AUTO_CLOSE int fd = openat(s->dir, change->name, O_RDONLY | O_CLOEXEC);

    if (fd >= 0)
        fdatasync(fd);
    list_remove(&change->node);
    free(change);
    if (--s->n_unsynced == 0)
        fsync(s->dir);
    pthread_mutex_lock(&s->mutex);
}

static void file_store_look(FileStore *s) {
    struct stat named, ours;
    int r = 0;

    if (s->order == WRITER_LOOK_AGAIN)
        s->order = WRITER_WAIT;
    pthread_mutex_unlock(&s->mutex);
    for (FileChange *change; (change = LIST_FIRST(&s->unremoved, FileChange, node)) &&
                             (r = change_apply(change, s->dir)) == 0;
         free(change))
        list_remove(&change->node);
    bool is_replaced =
        fstat(s->seal, &ours) == 0 &&
        (ours.st_nlink == 0 ||
         (fstat(s->dir, &ours) == 0 &&
          (stat(s->path, &named) < 0 ? errno == ENOENT : named.st_ino != ours.st_ino)));
    pthread_mutex_lock(&s->mutex);
    note_error(s, is_replaced ? -ESTALE : r);
}

/* The writer thread. Syncs are slow, so they wait for a quiet second, and yield to writes. */
static void *file_store_work(void *userdata) {
    FileStore *s = userdata;
    struct timespec quiet_at = {0};
    bool quiet = false;

    fdatasync(s->seal);
    pthread_mutex_lock(&s->mutex);
    while (s->order != WRITER_EXIT || !list_empty(&s->changes)) {
        FileChange *change = LIST_FIRST(&s->changes, FileChange, node),
                   *unsynced = LIST_FIRST(&s->unsynced, FileChange, node);

        if (change) {
            file_store_write_one(s, change);
            quiet = false;
            clock_gettime(CLOCK_MONOTONIC, &quiet_at);
            quiet_at.tv_sec++;
        } else if (s->order == WRITER_LOOK_AGAIN) {
            file_store_look(s);
        } else if (!unsynced) {
            pthread_cond_wait(&s->wake, &s->mutex);
        } else if (quiet) {
            file_store_sync_one(s, unsynced);
        } else {

            quiet = pthread_cond_clockwait(&s->wake, &s->mutex, CLOCK_MONOTONIC, &quiet_at) ==
                    ETIMEDOUT;
        }
    }
    file_store_look(s);
    pthread_mutex_unlock(&s->mutex);
    return NULL;
}

static int file_store_take_seal(FileStore *s) {
    struct {
        char state, boot[SD_ID128_STRING_MAX];
    } old = {SEAL_CLOSED, ""}, new = {SEAL_OPEN, ""};
    sd_id128_t boot = SD_ID128_NULL;

    s->seal = openat(s->dir, SEAL, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (s->seal < 0 || flock(s->seal, LOCK_EX | LOCK_NB) < 0 || read(s->seal, &old, sizeof old) < 0)
        return errno == EWOULDBLOCK ? -EBUSY : -errno;

    sd_id128_get_boot(&boot);
    sd_id128_to_string(boot, new.boot);
    s->was_stale = old.state != SEAL_CLOSED && memcmp(&old, &new, sizeof new) != 0;
    /* A stale store stays marked until the caller has stored its corrections. */
    s->state = s->was_stale ? STORE_EXPECTING : STORE_CURRENT;
    new.state = s->was_stale ? SEAL_BEHIND : SEAL_OPEN;
    return pwrite(s->seal, &new, sizeof new, 0) < 0 ? -errno : 0;
}

static int file_store_start_thread(FileStore *s) {
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int r = -pthread_create(&s->thread, NULL, file_store_work, s);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (r < 0)
        s->thread = 0;
    return r;
}

static int make_dirs(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    return mkdir(path, 0700) < 0 && errno != EEXIST ? -1 : 0;
}

int file_store_open(const char *path, FileStore **store) {
    CLEANUP(file_store_close) FileStore *s = malloc(sizeof *s);

    if (!s)
        return -ENOMEM;
    *s = (FileStore){.path = strdup(path),
                     .dir = -1,
                     .seal = -1,
                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                     .wake = PTHREAD_COND_INITIALIZER};
    list_init(&s->changes);
    list_init(&s->unsynced);
    list_init(&s->unremoved);
    if (!s->path || make_dirs(s->path) < 0 ||
        (s->dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return -errno;

    int r = file_store_take_seal(s) ?: file_store_start_thread(s);
    if (r == 0)
        *store = TAKE_PTR(s);
    return r;
}

void file_store_close(FileStore **store) {
    FileStore *s = TAKE_PTR(*store);

    if (!s)
        return;
    if (s->thread) {
        pthread_mutex_lock(&s->mutex);
        s->order = WRITER_EXIT;
        pthread_cond_signal(&s->wake);
        pthread_mutex_unlock(&s->mutex);
        pthread_join(s->thread, NULL);
        write_seal(s, s->state == STORE_DAMAGED ? SEAL_BEHIND : SEAL_CLOSED);
    }
    LIST_FOREACH(FileChange, change, &s->unsynced, node)
        free(change);
    LIST_FOREACH(FileChange, change, &s->unremoved, node)
        free(change);
    fd_close(&s->seal);
    fd_close(&s->dir);
    free(s->path);
    free(s);
}

bool file_store_may_be_stale(const FileStore *s) {
    return s->was_stale;
}

int file_store_list(const FileStore *s, char ***names) {
    return path_list_dir(s->path, SUFFIX, names);
}

int file_store_read(const FileStore *s, const char *name, Buffer *content, size_t limit) {
    AUTO_BUFFER Buffer file = {0};

    buffer_printf(&file, "%s" SUFFIX, name);
    AUTO_CLOSE int fd = openat(s->dir, buffer_string(&file), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -errno : buffer_read_fd(content, fd, limit);
}

void file_store_expect_urgent(FileStore *s) {
    pthread_mutex_lock(&s->mutex);
    if (s->state != STORE_DAMAGED)
        set_state(s, STORE_EXPECTING);
    pthread_mutex_unlock(&s->mutex);
}

void file_store_expect_nothing(FileStore *s) {
    pthread_mutex_lock(&s->mutex);
    if (s->state == STORE_EXPECTING)
        set_state(s, STORE_CATCHING_UP);
    pthread_mutex_unlock(&s->mutex);
}

int file_store_put(FileStore *s, const char *name, Slice content, bool urgent) {
    FileChange *change = malloc(sizeof *change + content.size);

    if (!change)
        return -ENOMEM;
    *change = (FileChange){.removes = !content.data, .urgent = urgent, .size = content.size};
    snprintf(change->name, sizeof change->name, "%s" SUFFIX, name);
    slice_copy_to(change->content, content);
    list_init(&change->node);

    pthread_mutex_lock(&s->mutex);
    list_append(&s->changes, &change->node);
    s->waiting += sizeof *change + change->size;
    s->n_urgent += urgent;
    pthread_cond_signal(&s->wake);
    pthread_mutex_unlock(&s->mutex);
    return 0;
}

bool file_store_is_congested(FileStore *s) {
    pthread_mutex_lock(&s->mutex);
    bool congested = s->waiting > CONGESTION;
    pthread_mutex_unlock(&s->mutex);
    return congested;
}

bool file_store_is_idle(FileStore *s) {
    pthread_mutex_lock(&s->mutex);
    bool idle = s->waiting == 0;
    pthread_mutex_unlock(&s->mutex);
    return idle;
}

void file_store_recheck(FileStore *s) {
    pthread_mutex_lock(&s->mutex);
    s->order = WRITER_LOOK_AGAIN;
    pthread_cond_signal(&s->wake);
    pthread_mutex_unlock(&s->mutex);
}

void file_store_forget_failures(FileStore *s) {
    pthread_mutex_lock(&s->mutex);
    if (s->state != STORE_CURRENT)
        set_state(s, STORE_CATCHING_UP);
    pthread_mutex_unlock(&s->mutex);
}

int file_store_take_error(FileStore *s) {
    pthread_mutex_lock(&s->mutex);
    int error = s->error;
    if (error != -ESTALE)
        s->error = 0;
    pthread_mutex_unlock(&s->mutex);
    return error;
}
