/*
 * Logging to standard error or the journal. Each line is a single write, limited in size and
 * escaped, so text from a client or a server is safe to pass as an argument.
 */
#pragma once

#include <syslog.h>

#include "lib/base/buffer.h"

/*
 * With `daemon`, logging does not block on a stalled reader. Some lines are buffered, the rest are
 * dropped, and the number of dropped lines is logged later.
 */
void log_open(const char *prefix, bool daemon);

/* Writes the buffered lines, if the reader has resumed. Call periodically. */
void log_flush(void);

/* Makes a pipe or terminal on stderr non-blocking, for children that inherit it, such as nginx. */
void log_make_nonblocking(void);

/* A journal field. A field with an empty value is omitted. */
typedef struct LogField {
    const char *name;
    Slice value;
} LogField;

/* `fields` ends with a zeroed entry. Only the journal gets them, so the text must stand alone. */
void log_entry(int priority, const LogField *fields, const char *format, ...) PRINTF_LIKE(3, 4);

/* Priority flag for a server's output. It is never buffered, so it cannot crowd out our lines. */
#define LOG_FOREIGN 0x100
/* Priority flag for lines that may come by the thousand. log_capture() skips them. */
#define LOG_ROUTINE 0x200

/* Also appends each log line to `lines`, for log_replay() in another process. NULL stops this. */
void log_capture(Buffer *lines);
void log_replay(Slice lines);

/* Logs the message followed by the text of `error`, a negative errno. Returns `error`. */
int log_errno(int error, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_line(priority, ...) log_entry(priority, NULL, __VA_ARGS__)
#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_line(LOG_ERR, __VA_ARGS__)

/* A rate limit for one source of log lines. A zeroed LogLimit is ready for use. */
typedef struct LogLimit {
    usec_t window_end;
    unsigned used;
} LogLimit;

bool log_limit_allows(LogLimit *limit, unsigned burst, const char *source);

/* Rate-limited logging, for warnings that a peer can trigger at will. */
#define log_limited(...) \
    do { \
        static LogLimit limit_; \
        if (log_limit_allows(&limit_, 100, "the warning above")) \
            log_warning(__VA_ARGS__); \
    } while (0)

/* The subject of many log lines, such as a server. They carry its name and share a rate limit. */
typedef struct LogSource {
    const char *name;
    LogField fields[2];
    LogLimit limit;
} LogSource;

#define LOG_SOURCE_FIELDS(source) (source)->fields[0], (source)->fields[1]

static inline bool log_source_allows(LogSource *source) {
    return log_limit_allows(&source->limit, 1000, source->name);
}

/* The text is appended to the source's name with no separator. */
#define log_about(source, priority, format, ...) \
    do { \
        if (log_source_allows(source)) \
            log_entry(priority, (LogField[]){LOG_SOURCE_FIELDS(source), {0}}, "%s" format, \
                      (source)->name, ##__VA_ARGS__); \
    } while (0)

#define warn_about(source, format, ...) log_about(source, LOG_WARNING, ": " format, ##__VA_ARGS__)
