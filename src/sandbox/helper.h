/* What the egress and the injector do alike; see egress-link.h. */
#pragma once

#include "protocol/link/egress-link.h"

/* Reads the orders, and opens the loop. Explains a failure on standard error. */
bool helper_open(const char *program, KeeperOrders *orders);
void helper_report_ready(void);

/* One line on the server's standard error, and so in its log. */
void helper_say(const char *format, ...) PRINTF_LIKE(1, 2);
