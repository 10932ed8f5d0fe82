/* Whether the host's own nginx has room for streams. */
#pragma once

/* Logs a warning for each limit that is low, and returns how many. Without nginx, there are none.
 */
unsigned nginx_limits_check(void);
