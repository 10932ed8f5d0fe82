#include "base/log.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/journal.h"
#include "base/text.h"

#define LIMIT_WINDOW_SECONDS 10

/* How long a daemon waits for the reader, once, before it begins to drop lines. */
#define PATIENCE_MSEC 20

static char log_prefix[96];
static bool may_drop, to_journal;
static unsigned long n_dropped;
static Buffer *captured;

void log_open(const char *prefix, bool daemon) {
    log_prefix[text_escape(slice_of(prefix), log_prefix, sizeof log_prefix - 1)] = '\0';
    may_drop = daemon;
    to_journal = journal_is_stderr();
}

static bool log_write(int priority, const LogField *fields, const char *text) {
    struct pollfd ready = {.fd = STDERR_FILENO, .events = POLLOUT};
    char line[PIPE_BUF]; /* so that the lines of several programs on one pipe do not mix */
    size_t size;
    int patience = !may_drop ? -1 : n_dropped > 0 ? 0 : PATIENCE_MSEC;

    int r = to_journal && fields ? journal_send(priority, fields, text, patience) : -ENOTCONN;
    if (r != -ENOTCONN)
        return r == 0;
    if (may_drop && poll(&ready, 1, patience) <= 0)
        return false;

    if (to_journal)
        size = snprintf(line, sizeof line, "<%d>", priority);
    else
        size = snprintf(line, sizeof line, "%s: %s", log_prefix,
                        priority <= LOG_ERR       ? "error: "
                        : priority == LOG_WARNING ? "warning: "
                                                  : "");
    size += text_escape(slice_of(text), line + size, sizeof line - size - 1);
    line[size++] = '\n';
    return write(STDERR_FILENO, line, size) >= 0;
}

static void log_emit(int priority, const LogField *fields, const char *text) {
    if (captured) {
        buffer_printf(captured, "%d", priority);
        text_write_escaped(captured, slice_of(text));
        buffer_append_char(captured, '\n');
    }
    if (n_dropped > 0) {
        char note[80];

        snprintf(note, sizeof note, "%lu lines were lost: the log was not being read", n_dropped);
        if (log_write(LOG_WARNING, NULL, note))
            n_dropped = 0;
    }
    if (n_dropped > 0 || !log_write(priority, fields, text))
        n_dropped++;
}

void log_capture(Buffer *lines) {
    captured = lines;
}

void log_replay(Slice lines) {
    for (Slice line; slice_split(&lines, '\n', &line);)
        if (line.size > 0)
            log_line(line.data[0] & LOG_PRIMASK, "%.*s", SLICE_ARGS(slice_skip(line, 1)));
}

void log_entry(int priority, const LogField *fields, const char *format, ...) {
    char text[PIPE_BUF];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log_emit(priority, fields, text);
}

int log_errno(int error, const char *format, ...) {
    char text[PIPE_BUF / 2];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log_error("%s: %s", text, strerror(-error));
    return error;
}

bool log_limit_allows(LogLimit *limit, unsigned burst, const char *source) {
    usec_t now = clock_now();

    if (now >= limit->window_end)
        *limit = (LogLimit){.window_end = now + LIMIT_WINDOW_SECONDS * SECOND};
    if (limit->used > burst)
        return false;
    if (limit->used++ < burst)
        return true;

    log_warning("%s: more than %u lines in %d s; the rest of them are not logged", source, burst,
                LIMIT_WINDOW_SECONDS);
    return false;
}
