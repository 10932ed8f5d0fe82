#include "lib/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#include "lib/base/clock.h"
#include "lib/base/journal.h"
#include "lib/base/text.h"

#define LIMIT_WINDOW_SECONDS 10

/* How long a daemon waits for a stalled reader, once, before it buffers or drops lines. */
#define WRITE_TIMEOUT_MSEC 20

static char log_prefix[96];
static bool may_drop, to_journal, has_times;
static struct {
    char text[256 * KIB];
    size_t size;
} kept;
static unsigned long n_dropped;
static Buffer *captured;

void log_open(const char *prefix, bool daemon) {
    log_prefix[text_escape(slice_of(prefix), log_prefix, sizeof log_prefix - 1)] = '\0';
    may_drop = daemon;
    to_journal = journal_is_stderr();
    has_times = daemon && !to_journal && !isatty(STDERR_FILENO);
}

/* Adds a timestamp if the log goes to a file or pipe; the journal and a terminal need none. */
static size_t format_line(char line[static PIPE_BUF], int priority, const char *text) {
    size_t size = 0;
    struct tm parts;

    if (has_times && gmtime_r(&(time_t){time(NULL)}, &parts))
        size = strftime(line, PIPE_BUF, "%FT%TZ ", &parts);
    if (to_journal)
        size = snprintf(line, PIPE_BUF, "<%d>", priority);
    else
        size += snprintf(line + size, PIPE_BUF - size, "%s: %s", log_prefix,
                         priority <= LOG_ERR       ? "error: "
                         : priority == LOG_WARNING ? "warning: "
                                                   : "");
    size += text_escape(slice_of(text), line + size, PIPE_BUF - size - 1);
    line[size++] = '\n';
    return size;
}

/* A line is at most PIPE_BUF bytes, so lines from several programs on one pipe do not mix. */
static size_t write_line(Slice line, int timeout) {
    struct pollfd ready = {.fd = STDERR_FILENO, .events = POLLOUT};
    ssize_t size = poll(&ready, 1, timeout) > 0 ? write(STDERR_FILENO, line.data, line.size) : 0;

    return (size_t)MAX(size, 0);
}

static bool keep(Slice line) {
    if (kept.size + line.size > sizeof kept.text)
        return false;
    slice_copy_to(kept.text + kept.size, line);
    kept.size += line.size;
    return true;
}

void log_flush(void) {
    Slice rest = {kept.text, kept.size};
    char line[PIPE_BUF], note[80];

    for (size_t size = 1; rest.size > 0 && size > 0; rest = slice_skip(rest, size))
        size =
            write_line((Slice){rest.data, (char *)rawmemchr(rest.data, '\n') + 1 - rest.data}, 0);
    if (rest.size < kept.size)
        memmove(kept.text, rest.data, kept.size = rest.size);
    if (n_dropped == 0 || kept.size > 0)
        return;
    snprintf(note, sizeof note, "%lu lines were lost: the log was not being read", n_dropped);
    if (write_line((Slice){line, format_line(line, LOG_WARNING, note)}, 0) > 0)
        n_dropped = 0;
}

static bool log_write(int priority, const LogField *fields, const char *text, bool is_foreign) {
    bool is_behind = n_dropped > 0 || kept.size > 0;
    int timeout = !may_drop ? -1 : is_behind ? 0 : WRITE_TIMEOUT_MSEC;
    char storage[PIPE_BUF];

    int r = to_journal && fields && !(is_behind && is_foreign)
                ? journal_send(priority, fields, text, timeout)
                : -ENOTCONN;
    if (r == 0)
        return true;

    Slice line = {storage, format_line(storage, priority, text)};
    size_t size =
        is_behind || r != -ENOTCONN ? 0 : write_line(line, may_drop ? WRITE_TIMEOUT_MSEC : -1);
    return size == line.size ||
           (may_drop && (size > 0 || !is_foreign) && keep(slice_skip(line, size)));
}

static void log_emit(int priority, const LogField *fields, const char *text) {
    if (captured && !(priority & LOG_ROUTINE)) {
        buffer_printf(captured, "%d", priority & LOG_PRIMASK);
        text_write_escaped(captured, slice_of(text));
        buffer_append_char(captured, '\n');
    }
    log_flush();
    n_dropped += !log_write(priority & LOG_PRIMASK, fields, text, priority & LOG_FOREIGN);
}

void log_make_nonblocking(void) {
    struct stat st;

    /* Reopen it: setting O_NONBLOCK would also affect whoever passed us the descriptor. */
    if (fstat(STDERR_FILENO, &st) < 0 || !(S_ISFIFO(st.st_mode) || isatty(STDERR_FILENO)))
        return;

    AUTO_CLOSE int fd = open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0)
        dup2(fd, STDERR_FILENO);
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
