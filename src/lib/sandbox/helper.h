/* What the egress and the injector do alike; see contract/egress.h. */
#pragma once

#include "lib/contract/egress.h"

/* Reads the orders, and opens the loop. Explains a failure on standard error. */
bool helper_open(const char *program, KeeperOrders *orders);
void helper_report_ready(void);

/* One line on the server's standard error, and so in its log. */
void helper_say(const char *format, ...) PRINTF_LIKE(1, 2);
