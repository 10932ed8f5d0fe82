/* Standard input and output on the loop, as lines of bounded size. */
#pragma once

#include "lib/base/channel.h"
#include "lib/mcp/line-reader.h"

typedef struct Console Console;

typedef struct ConsoleOps {
    void (*line)(Console *c, LineKind kind, LineReader *line);

    /* The input has ended, the output is gone, or all that was written is with the kernel. */
    void (*changed)(Console *c);
} ConsoleOps;

struct Console {
    const ConsoleOps *ops;
    size_t max_message_size;
    Channel input, output;
    Watch hang_up;
    LineReader reader;
    pid_t feeder, copier; /* of the input and the output, where that is a file or a terminal */
    bool has_ended, is_gone;
};

/* It must be closed also after a failure. */
int console_open(Console *c, const ConsoleOps *ops, size_t max_message_size);
void console_close(Console *c);

/* While the client does not read, neither is any server read. */
void console_write(Console *c, const Rope *line);

static inline bool console_is_flushed(const Console *c) {
    return c->output.output.size == 0;
}
