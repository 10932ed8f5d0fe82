/* Small language helpers that every module uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

#define ELEMENTSOF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Moves ownership out of a variable that has a cleanup attribute. */
#define TAKE_PTR(variable) \
    ({ \
        __typeof__(variable) taken_ = (variable); \
        (variable) = NULL; \
        taken_; \
    })

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

typedef uint64_t usec_t;
#define MSEC ((usec_t)1000)
#define SECOND (1000 * MSEC)

static inline void free_indirect(void *pointer) {
    free(*(void **)pointer);
}

static inline void fd_close(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static inline int fd_take(int *fd) {
    int taken = *fd;

    *fd = -1;
    return taken;
}

#define AUTO_FREE CLEANUP(free_indirect)
#define AUTO_CLOSE CLEANUP(fd_close)
