#include "connect/bridge/console.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/base/spawn.h"
#include "lib/http-client/transfer.h"

#define BACKLOG_MAX MIB

static void take_line(Console *c, LineKind kind) {
    if (kind == LINE_INCOMPLETE)
        return;
    if (kind == LINE_TOO_LARGE || line_reader_text(&c->reader).size > 0)
        c->ops->line(c, kind, &c->reader);
    line_reader_clear(&c->reader);
}

static void on_input(Channel *channel, Slice bytes) {
    Console *c = CONTAINER_OF(channel, Console, input);

    while (bytes.size > 0)
        take_line(c, line_reader_feed(&c->reader, &bytes, c->max_message_size));
}

static void on_input_closed(Channel *channel, int error) {
    Console *c = CONTAINER_OF(channel, Console, input);

    take_line(c, line_reader_finish(&c->reader, c->max_message_size));
    c->has_ended = true;
    c->ops->changed(c);
}

static void on_flushed(Channel *channel) {
    Console *c = CONTAINER_OF(channel, Console, output);

    transfers_pause(false);
    channel_pause(&c->input, false);
    c->ops->changed(c);
}

static void on_output_closed(Channel *channel, int error) {
    CONTAINER_OF(channel, Console, output)->is_gone = true;
    on_flushed(channel);
}

static void on_hang_up(Task *task) {
    Console *c = CONTAINER_OF(task, Console, hang_up.task);

    channel_close(&c->output);
    on_output_closed(&c->output, -EPIPE);
}

/* A file cannot be polled, and a terminal is shared with the shell, so those go through cat. */
static int open_for_loop(int fd, pid_t *copier) {
    bool is_input = fd == STDIN_FILENO;
    struct stat status;
    int pair[2];

    if (fstat(fd, &status) < 0)
        return -errno;

    bool is_direct = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
    if (!is_direct && pipe2(pair, O_CLOEXEC) < 0)
        return -errno;

    AUTO_CLOSE int ours = is_direct ? fcntl(fd, F_DUPFD_CLOEXEC, 3) : pair[!is_input],
                   theirs = is_direct ? -1 : pair[is_input];
    if (!is_direct &&
        (*copier = spawn(&(Spawn){"/bin/cat", (char *[]){"cat", NULL}, (char *[]){NULL},
                                  .fds = {is_input ? fd : theirs, is_input ? theirs : fd},
                                  .n_fds = 2, .orphan_signal = SIGKILL})) < 0)
        return *copier;
    return fcntl(ours, F_SETFL, O_NONBLOCK) < 0 ? -errno : fd_take(&ours);
}

int console_open(Console *c, const ConsoleOps *ops, size_t max_message_size) {
    static const ChannelOps input_ops = {.received = on_input, .closed = on_input_closed},
                            output_ops = {.flushed = on_flushed, .closed = on_output_closed};
    int r;

    *c = (Console){ops, .max_message_size = max_message_size};
    channel_init(&c->input, &input_ops);
    channel_init(&c->output, &output_ops);
    watch_init(&c->hang_up, on_hang_up);
    line_reader_init(&c->reader);
    if ((r = open_for_loop(STDIN_FILENO, &c->feeder)) < 0 || (r = channel_open(&c->input, r)) < 0 ||
        (r = open_for_loop(STDOUT_FILENO, &c->copier)) < 0 || (r = channel_open(&c->output, r)) < 0)
        return r;
    return watch_open(&c->hang_up, fcntl(c->output.watch.fd, F_DUPFD_CLOEXEC, 3), EPOLLHUP);
}

void console_close(Console *c) {
    if (!c->ops)
        return;
    channel_close(&c->input);
    channel_close(&c->output);
    watch_close(&c->hang_up);
    line_reader_clear(&c->reader);
    if (c->feeder > 0 && kill(c->feeder, SIGKILL) == 0)
        waitpid(c->feeder, NULL, 0);
    if (c->copier > 0)
        waitpid(c->copier, NULL, 0);
}

void console_write(Console *c, const Rope *line) {
    Queue *queue = &c->output.output;

    if (c->is_gone)
        return;
    queue_append_rope(queue, line, 0, line->size);
    queue_append(queue, SLICE("\n"));
    channel_flush(&c->output);
    if (queue->size > BACKLOG_MAX)
        transfers_pause(true);
    /* Input pauses later, so a client that writes before reading survives one large result. */
    if (queue->size > 2 * (BACKLOG_MAX + c->max_message_size))
        channel_pause(&c->input, true);
}
