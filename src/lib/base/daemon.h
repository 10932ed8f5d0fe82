/* Start-up, main loop and service manager notifications, shared by all daemons. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/loop.h"

/* Opens the event loop, and has `stop` called on SIGTERM and SIGINT. Logs on failure. */
int daemon_open(sd_event_signal_handler_t stop, void *userdata);

/* Writes the status line that 'systemctl status' shows. */
typedef void (*DaemonDescribe)(Buffer *line, void *userdata);

/* Tells the service manager that we are ready, runs the loop, and returns the exit status. */
int daemon_run(DaemonDescribe describe, void *userdata);

/* Returns true if an upgrade has replaced this process's executable. */
bool daemon_is_outdated(void);

void daemon_report_stopping(void);

/* Raises RLIMIT_NOFILE to the hard limit, for this process and its children. */
void daemon_raise_descriptor_limit(void);
