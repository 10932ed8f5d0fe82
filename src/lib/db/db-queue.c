/*
 * Makes a node's jobs wait their turn for the database, on bytes of a lock file. The kernel wakes
 * the next job at once, and releases the locks of one that dies. SQLite's own locks are polled, so
 * under load a job can miss every chance; and PostgreSQL refuses a connection too many.
 */
#include <errno.h>
#include <fcntl.h>

#include "lib/db/db-private.h"

enum {
    WRITERS_BYTE, /* SQLite: held for a transaction. Only its holder competes with the readers. */
    READERS_BYTE, /* SQLite: shared by statements outside a transaction */
    FIRST_CONNECTION_BYTE,
};

static int file = -1;

/* Returns false only for F_OFD_SETLK, if another job has the lock. */
static bool lock_bytes(int command, short type, off_t first, off_t count) {
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = first, .l_len = count};

    if (file < 0 || fcntl(file, command, &range) == 0)
        return true;
    if (errno != EAGAIN)
        db_fail(scratch_printf("cannot take a lock: %s", strerror(errno)));
    return false;
}

void db_queue_open(const char *path) {
    if (file < 0 && (file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        db_fail(scratch_printf("%s: %s", path, strerror(errno)));
}

void db_queue_await_connection(void) {
    for (off_t i = 0; i < DB_CONNECTIONS_MAX; i++)
        if (lock_bytes(F_OFD_SETLK, F_WRLCK, FIRST_CONNECTION_BYTE + i, 1))
            return;
    lock_bytes(F_OFD_SETLKW, F_WRLCK, FIRST_CONNECTION_BYTE + getpid() % DB_CONNECTIONS_MAX, 1);
}

void db_queue_await_reading(void) {
    lock_bytes(F_OFD_SETLKW, F_RDLCK, READERS_BYTE, 1);
}

void db_queue_await_writing(void) {
    lock_bytes(F_OFD_SETLKW, F_WRLCK, WRITERS_BYTE, 1);
    lock_bytes(F_OFD_SETLKW, F_WRLCK, READERS_BYTE, 1);
}

void db_queue_leave(void) {
    lock_bytes(F_OFD_SETLK, F_UNLCK, 0, 0);
}
