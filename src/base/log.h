/*
 * Log lines on standard error. Each is one write, bounded, and escaped, so text from a client or
 * a server can be passed as an argument.
 */
#pragma once

#include <syslog.h>

#include "base/macro.h"

/* A daemon's log drops lines, and says how many, rather than wait for a reader that has stopped. */
void log_open(const char *prefix, bool daemon);

void log_line(int priority, const char *format, ...) PRINTF_LIKE(2, 3);

/* Appends the text of a negative errno, and returns that errno. */
int log_errno(int error, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_line(LOG_ERR, __VA_ARGS__)

/* Keeps one source of lines from flooding the log. A zeroed LogLimit is ready for use. */
typedef struct LogLimit {
    usec_t window_end;
    unsigned used;
} LogLimit;

bool log_limit_allows(LogLimit *limit, unsigned burst, const char *source);

/* For warnings that a peer can cause at will. */
#define log_limited(...) \
    do { \
        static LogLimit limit_; \
        if (log_limit_allows(&limit_, 100, "the warning above")) \
            log_warning(__VA_ARGS__); \
    } while (0)
