#include "session/store.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <systemd/sd-id128.h>

#include "base/list.h"
#include "base/path.h"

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

typedef struct Job {
    List node;
    char name[32];
    bool removes, urgent;
    size_t size;
    char content[];
} Job;

struct Store {
    char *path;
    int folder, seal;
    bool stale;
    pthread_t thread;
    bool has_thread;

    /* The thread's own. */
    List unsynced;
    size_t n_unsynced;
    List unremoved; /* jobs that have failed: such a record would bring its session back */

    pthread_mutex_t mutex;
    pthread_cond_t wake;
    List jobs;
    size_t waiting, n_urgent;
    bool expects_urgent, behind, lost_urgent, closing, wants_look, is_replaced;
    int error;
};

static void store_seal(Store *s, char state) {
    s->behind = state == SEAL_BEHIND;
    if (pwrite(s->seal, &state, 1, 0) < 0)
        s->error = -errno;
}

static int job_run(const Job *job, int folder) {
    if (job->removes)
        return unlinkat(folder, job->name, 0) < 0 && errno != ENOENT ? -errno : 0;

    AUTO_CLOSE int fd =
        openat(folder, DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    ssize_t size = fd < 0 ? -1 : write(fd, job->content, job->size);

    if (size != (ssize_t)job->size)
        return size < 0 ? -errno : -ENOSPC;
    return renameat(folder, DRAFT, folder, job->name) < 0 ? -errno : 0;
}

/* Called with the mutex held, like the next. */
static void store_write_one(Store *s, Job *job) {
    list_remove(&job->node);
    pthread_mutex_unlock(&s->mutex);
    /* A session that could not be stored for a while must not lose its new record. */
    if (!job->removes)
        LIST_FOREACH(Job, old, &s->unremoved, node)
            if (strcmp(old->name, job->name) == 0) {
                list_remove(&old->node);
                free(old);
            }
    int r = job_run(job, s->folder);
    pthread_mutex_lock(&s->mutex);

    s->error = r ?: s->error;
    s->waiting -= sizeof *job + job->size;
    s->n_urgent -= job->urgent;
    s->lost_urgent |= job->urgent && r < 0;
    if (s->behind && s->n_urgent == 0 && !s->expects_urgent && !s->lost_urgent)
        store_seal(s, SEAL_OPEN);

    if (job->removes && r < 0) {
        list_append(&s->unremoved, &job->node);
        return;
    }
    /* The rest are left to the kernel's own write-back. */
    if (s->n_unsynced >= UNSYNCED_MAX) {
        free(job);
        return;
    }
    Job *name_only = realloc(job, sizeof *job) ?: job;
    list_init(&name_only->node);
    list_append(&s->unsynced, &name_only->node);
    s->n_unsynced++;
}

static void store_sync_one(Store *s, Job *job) {
    pthread_mutex_unlock(&s->mutex);
    AUTO_CLOSE int fd = openat(s->folder, job->name, O_RDONLY | O_CLOEXEC);

    if (fd >= 0)
        fdatasync(fd);
    list_remove(&job->node);
    free(job);
    if (--s->n_unsynced == 0)
        fsync(s->folder);
    pthread_mutex_lock(&s->mutex);
}

static void store_look(Store *s) {
    struct stat named, ours;
    int r = 0;

    s->wants_look = false;
    pthread_mutex_unlock(&s->mutex);
    for (Job *job;
         (job = LIST_FIRST(&s->unremoved, Job, node)) && (r = job_run(job, s->folder)) == 0;
         free(job))
        list_remove(&job->node);
    bool is_replaced =
        fstat(s->seal, &ours) == 0 &&
        (ours.st_nlink == 0 ||
         (fstat(s->folder, &ours) == 0 &&
          (stat(s->path, &named) < 0 ? errno == ENOENT : named.st_ino != ours.st_ino)));
    pthread_mutex_lock(&s->mutex);
    s->is_replaced |= is_replaced;
    s->error = r ?: s->error;
}

/* A sync is slow, so it waits for a quiet second, and gives way to each write. */
static void *store_work(void *userdata) {
    Store *s = userdata;
    struct timespec quiet_at = {0};
    bool quiet = false;

    fdatasync(s->seal);
    pthread_mutex_lock(&s->mutex);
    while (!s->closing || !list_empty(&s->jobs)) {
        Job *job = LIST_FIRST(&s->jobs, Job, node), *unsynced = LIST_FIRST(&s->unsynced, Job, node);

        if (job) {
            store_write_one(s, job);
            quiet = false;
            clock_gettime(CLOCK_MONOTONIC, &quiet_at);
            quiet_at.tv_sec++;
        } else if (s->wants_look) {
            store_look(s);
        } else if (!unsynced) {
            pthread_cond_wait(&s->wake, &s->mutex);
        } else if (quiet) {
            store_sync_one(s, unsynced);
        } else {

            quiet = pthread_cond_clockwait(&s->wake, &s->mutex, CLOCK_MONOTONIC, &quiet_at) ==
                    ETIMEDOUT;
        }
    }
    store_look(s);
    pthread_mutex_unlock(&s->mutex);
    return NULL;
}

static int store_take_seal(Store *s) {
    struct {
        char state, boot[SD_ID128_STRING_MAX];
    } old = {SEAL_CLOSED, ""}, new = {SEAL_OPEN, ""};
    sd_id128_t boot = SD_ID128_NULL;

    s->seal = openat(s->folder, SEAL, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (s->seal < 0 || flock(s->seal, LOCK_EX | LOCK_NB) < 0 || read(s->seal, &old, sizeof old) < 0)
        return errno == EWOULDBLOCK ? -EBUSY : -errno;

    sd_id128_get_boot(&boot);
    sd_id128_to_string(boot, new.boot);
    s->stale = old.state != SEAL_CLOSED && memcmp(&old, &new, sizeof new) != 0;
    /* It stays so until the caller has stored what follows from that. */
    s->behind = s->expects_urgent = s->stale;
    new.state = s->stale ? SEAL_BEHIND : SEAL_OPEN;
    return pwrite(s->seal, &new, sizeof new, 0) < 0 ? -errno : 0;
}

static int store_start_thread(Store *s) {
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int r = -pthread_create(&s->thread, NULL, store_work, s);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    s->has_thread = r == 0;
    return r;
}

static int make_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    return mkdir(path, 0700) < 0 && errno != EEXIST ? -1 : 0;
}

int store_open(const char *path, Store **store) {
    CLEANUP(store_close) Store *s = malloc(sizeof *s);

    if (!s)
        return -ENOMEM;
    *s = (Store){.path = strdup(path),
                 .folder = -1,
                 .seal = -1,
                 .mutex = PTHREAD_MUTEX_INITIALIZER,
                 .wake = PTHREAD_COND_INITIALIZER};
    list_init(&s->jobs);
    list_init(&s->unsynced);
    list_init(&s->unremoved);
    if (!s->path || make_folders(s->path) < 0 ||
        (s->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return -errno;

    int r = store_take_seal(s) ?: store_start_thread(s);
    if (r == 0)
        *store = TAKE_PTR(s);
    return r;
}

void store_close(Store **store) {
    Store *s = TAKE_PTR(*store);

    if (!s)
        return;
    if (s->has_thread) {
        pthread_mutex_lock(&s->mutex);
        s->closing = true;
        pthread_cond_signal(&s->wake);
        pthread_mutex_unlock(&s->mutex);
        pthread_join(s->thread, NULL);
        store_seal(s, s->lost_urgent ? SEAL_BEHIND : SEAL_CLOSED);
    }
    LIST_FOREACH(Job, job, &s->unsynced, node)
        free(job);
    LIST_FOREACH(Job, job, &s->unremoved, node)
        free(job);
    fd_close(&s->seal);
    fd_close(&s->folder);
    free(s->path);
    free(s);
}

bool store_may_be_stale(const Store *s) {
    return s->stale;
}

int store_list(const Store *s, char ***names) {
    return path_list_folder(s->path, SUFFIX, names);
}

int store_read(const Store *s, const char *name, Buffer *content, size_t limit) {
    AUTO_BUFFER Buffer file = {0};

    buffer_printf(&file, "%s" SUFFIX, name);
    AUTO_CLOSE int fd = openat(s->folder, buffer_string(&file), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -errno : buffer_read_fd(content, fd, limit);
}

void store_expect_urgent(Store *s) {
    pthread_mutex_lock(&s->mutex);
    s->expects_urgent = true;
    if (!s->behind)
        store_seal(s, SEAL_BEHIND);
    pthread_mutex_unlock(&s->mutex);
}

void store_expect_nothing(Store *s) {
    pthread_mutex_lock(&s->mutex);
    s->expects_urgent = false;
    if (s->behind && s->n_urgent == 0 && !s->lost_urgent)
        store_seal(s, SEAL_OPEN);
    pthread_mutex_unlock(&s->mutex);
}

int store_put(Store *s, const char *name, Slice content, bool urgent) {
    Job *job = malloc(sizeof *job + content.size);

    if (!job)
        return -ENOMEM;
    *job = (Job){.removes = !content.data, .urgent = urgent, .size = content.size};
    snprintf(job->name, sizeof job->name, "%s" SUFFIX, name);
    slice_copy_to(job->content, content);
    list_init(&job->node);

    pthread_mutex_lock(&s->mutex);
    list_append(&s->jobs, &job->node);
    s->waiting += sizeof *job + job->size;
    s->n_urgent += urgent;
    pthread_cond_signal(&s->wake);
    pthread_mutex_unlock(&s->mutex);
    return 0;
}

bool store_is_congested(Store *s) {
    pthread_mutex_lock(&s->mutex);
    bool congested = s->waiting > CONGESTION;
    pthread_mutex_unlock(&s->mutex);
    return congested;
}

bool store_is_idle(Store *s) {
    pthread_mutex_lock(&s->mutex);
    bool idle = s->waiting == 0;
    pthread_mutex_unlock(&s->mutex);
    return idle;
}

void store_look_again(Store *s) {
    pthread_mutex_lock(&s->mutex);
    s->wants_look = true;
    pthread_cond_signal(&s->wake);
    pthread_mutex_unlock(&s->mutex);
}

void store_forget_failures(Store *s) {
    pthread_mutex_lock(&s->mutex);
    s->lost_urgent = false;
    pthread_mutex_unlock(&s->mutex);
    store_expect_nothing(s);
}

int store_take_error(Store *s) {
    pthread_mutex_lock(&s->mutex);
    int error = s->is_replaced ? -ESTALE : s->error;
    s->error = 0;
    pthread_mutex_unlock(&s->mutex);
    return error;
}
