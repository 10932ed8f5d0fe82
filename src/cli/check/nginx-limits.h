/* Checks that the limits of the host's nginx allow enough streams. */
#pragma once

/* Warns about each low limit. Returns the number of warnings, which is 0 without nginx. */
unsigned nginx_limits_check(void);
