/* Non-blocking standard input and output on the event loop, as lines of bounded size. */
#pragma once

#include "lib/base/channel.h"
#include "lib/mcp/line-reader.h"

typedef struct Console Console;

typedef struct ConsoleOps {
    void (*line)(Console *c, LineKind kind, LineReader *line);

    /* The input has ended, the output has been closed, or all output has been flushed. */
    void (*changed)(Console *c);
} ConsoleOps;

struct Console {
    const ConsoleOps *ops;
    size_t max_message_size;
    Channel input, output;
    Watch hang_up;
    LineReader reader;
    pid_t feeder, copier; /* cat for the input and the output, if a file or a terminal */
    bool has_ended, is_gone;
};

/* console_close() must be called even after a failure. */
int console_open(Console *c, const ConsoleOps *ops, size_t max_message_size);
void console_close(Console *c);

/* While the client does not read its backlog, reading from the server is paused. */
void console_write(Console *c, const Rope *line);

static inline bool console_is_flushed(const Console *c) {
    return c->output.output.size == 0;
}
