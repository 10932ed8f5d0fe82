/*
 * Log lines on standard error. Each is one write, bounded, and escaped, so text from a client or
 * a server can be passed as an argument.
 */
#pragma once

#include <syslog.h>

#include "lib/base/buffer.h"

/*
 * A daemon's log does not wait for a reader that has stopped. It keeps some lines for later, drops
 * the rest, and says how many.
 */
void log_open(const char *prefix, bool daemon);

/* Writes what has been kept, if the reader is back. To be called now and then. */
void log_flush(void);

/* So that the programs that inherit it, such as nginx, do not wait for a pipe's reader either. */
void log_make_nonblocking(void);

/* One that has no value is left out. */
typedef struct LogField {
    const char *name;
    Slice value;
} LogField;

/* The fields, which end with a zeroed one, go only to the journal: the text must stand alone. */
void log_entry(int priority, const LogField *fields, const char *format, ...) PRINTF_LIKE(3, 4);

/* For what a server has said. It is never kept for later, so it cannot crowd out our own lines. */
#define LOG_FOREIGN 0x100
/* Added likewise. There may be thousands of such lines, so log_capture() leaves them out. */
#define LOG_ROUTINE 0x200

/* Until it is called with NULL, each line is also added to `lines`, for log_replay() elsewhere. */
void log_capture(Buffer *lines);
void log_replay(Slice lines);

/* Appends the text of a negative errno, and returns that errno. */
int log_errno(int error, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_line(priority, ...) log_entry(priority, NULL, __VA_ARGS__)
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

/* Something that many lines are about, such as a server. They have its name, and share one limit.
 */
typedef struct LogSource {
    const char *name;
    LogField fields[2];
    LogLimit limit;
} LogSource;

#define LOG_SOURCE_FIELDS(source) (source)->fields[0], (source)->fields[1]

static inline bool log_source_allows(LogSource *source) {
    return log_limit_allows(&source->limit, 1000, source->name);
}

/* The text follows the name directly. */
#define log_about(source, priority, format, ...) \
    do { \
        if (log_source_allows(source)) \
            log_entry(priority, (LogField[]){LOG_SOURCE_FIELDS(source), {0}}, "%s" format, \
                      (source)->name, ##__VA_ARGS__); \
    } while (0)

#define warn_about(source, format, ...) log_about(source, LOG_WARNING, ": " format, ##__VA_ARGS__)
