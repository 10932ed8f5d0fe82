/* Start-up and logging, shared by the egress and the injector; see contract/egress.h. */
#pragma once

#include "lib/contract/egress.h"

/* Reads the orders, and opens the event loop. Prints any failure to standard error. */
bool helper_open(const char *program, KeeperOrders *orders);
void helper_report_ready(void);

/* Writes one line to the server's standard error, and so to its log. */
void helper_log(const char *format, ...) PRINTF_LIKE(1, 2);
