/* What the front and the pool do alike as services. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/loop.h"

/* Opens the loop, and calls `stop` on SIGTERM and SIGINT. Logs its own failure. */
int daemon_open(sd_event_signal_handler_t stop, void *userdata);

/* Writes the line that 'systemctl status' shows. */
typedef void (*DaemonDescribe)(Buffer *line, void *userdata);

/* Tells the service manager that we are ready, runs the loop, and returns the exit status. */
int daemon_run(DaemonDescribe describe, void *userdata);

/* Whether an upgrade has replaced the program that this process runs. */
bool daemon_is_outdated(void);

void daemon_report_stopping(void);

/* Lets this process, and what it starts, open as many descriptors as the hard limit allows. */
void daemon_raise_descriptor_limit(void);
