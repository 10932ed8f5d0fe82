/*
 * A clock that stands still until it is moved, and alarms that ring by it. It stands in for
 * sd-event, and needs the linker's --wrap=clock_gettime.
 */
#pragma once

#include "lib/base/timer.h"

void fake_clock_start(void);

/* Says whether all alarms have been cleared. */
bool fake_clock_stop(void);

/* Goes to the next alarm that is due by `end`, and rings it. With none, goes to `end`, and says no.
 */
bool fake_clock_advance(usec_t end);
