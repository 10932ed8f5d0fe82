#include "lib/base/journal.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "lib/base/text.h"

static int journal_fd = -1;

bool journal_is_stderr(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    char own[48];
    struct stat st;

    if (!stream || fstat(STDERR_FILENO, &st) < 0)
        return false;
    snprintf(own, sizeof own, "%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
    return strcmp(stream, own) == 0;
}

/* The socket is connected, because only then does poll() report whether journald has room. */
static bool journal_connect(void) {
    static const struct sockaddr_un address = {AF_UNIX, "/run/systemd/journal/socket"};

    if (journal_fd >= 0)
        return true;
    journal_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (journal_fd >= 0 &&
        connect(journal_fd, (const struct sockaddr *)&address, sizeof address) < 0)
        fd_close(&journal_fd);
    return journal_fd >= 0;
}

/* Escaping removes newlines, so a value cannot inject another field. */
static void write_field(Buffer *out, const char *name, Slice value) {
    buffer_printf(out, "%s=", name);
    text_write_escaped(out, value);
    buffer_append_char(out, '\n');
}

int journal_send(int priority, const LogField *fields, const char *message, int timeout) {
    AUTO_BUFFER Buffer entry = {0};

    if (!journal_connect())
        return -ENOTCONN;

    buffer_printf(&entry, "PRIORITY=%d\n", priority);
    write_field(&entry, "SYSLOG_IDENTIFIER", slice_of(program_invocation_short_name));
    write_field(&entry, "MESSAGE", slice_of(message));
    for (; fields->name; fields++)
        if (fields->value.size > 0)
            write_field(&entry, fields->name, fields->value);
    if (entry.failed)
        return -ENOMEM;

    if (poll(&(struct pollfd){journal_fd, POLLOUT, 0}, 1, timeout) <= 0)
        return -EAGAIN;
    if (send(journal_fd, entry.data, entry.size, MSG_NOSIGNAL) >= 0)
        return 0;
    if (errno == EAGAIN)
        return -EAGAIN;
    fd_close(&journal_fd);
    return -ENOTCONN;
}
