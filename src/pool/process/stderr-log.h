/* Copies a process's standard error to the log, in bounded lines, under the server's name. */
#pragma once

#include "lib/base/channel.h"
#include "lib/base/log.h"

typedef struct StderrLog {
    Channel channel;
    LogSource *source;
    char **secrets; /* NAME=VALUE */
    pid_t pid;
    Buffer line;
    Buffer tail; /* the last few lines, escaped */
    bool cut;    /* the line has been logged, and the rest of it is dropped */
} StderrLog;

/* It takes the secrets. */
void stderr_log_init(StderrLog *log, LogSource *source, char **secrets);

/* Adds a line of other output, which is masked already, to the tail. */
void stderr_log_keep(StderrLog *log, Slice line);
/* Hides the secrets in other output of the same process. */
void stderr_log_mask(const StderrLog *log, char *text, size_t size);

/* Logs a last line that has no line end. */
void stderr_log_close(StderrLog *log);

/* The same, after all that the pipe holds now. */
void stderr_log_drain(StderrLog *log);
