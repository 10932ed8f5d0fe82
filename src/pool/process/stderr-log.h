/* Copies a process's standard error to the log, in bounded lines, under the server's name. */
#pragma once

#include "lib/base/channel.h"
#include "lib/base/log.h"
#include "lib/mcp/mask-patterns.h"
#include "lib/mcp/mask.h"

typedef struct StderrLog {
    Channel channel;
    LogSource *source;
    char **secrets; /* NAME=VALUE */
    /* What is hidden from clients, who may be shown the tail. Both are borrowed. */
    Mask *const *mask;
    const MaskPatterns *patterns;
    pid_t pid;
    Buffer line;
    Buffer tail; /* the last few lines, escaped */
    bool cut;    /* the line has been logged, and the rest of it is dropped */
} StderrLog;

/* Takes ownership of `secrets`. */
void stderr_log_init(StderrLog *log, LogSource *source, char **secrets, Mask *const *mask,
                     const MaskPatterns *patterns);

/* Adds a line from another source to the tail. It must be masked already. */
void stderr_log_keep(StderrLog *log, Slice line);
/* Masks the secrets in other output of the same process. */
void stderr_log_mask(const StderrLog *log, char *text, size_t size);

/* Also logs a last line that has no newline. */
void stderr_log_close(StderrLog *log);

/* Logs all that the pipe holds now, including a last line that has no newline. */
void stderr_log_drain(StderrLog *log);
