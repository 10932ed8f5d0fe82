/*
 * Structured log entries, in journald's native protocol. sd_journal_send() is not used, because it
 * blocks for as long as journald does not read.
 */
#pragma once

#include "lib/base/log.h"

bool journal_is_stderr(void);

/* Waits at most `timeout` ms, or forever if it is -1. Returns -ENOTCONN if there is no journal. */
int journal_send(int priority, const LogField *fields, const char *message, int timeout);
