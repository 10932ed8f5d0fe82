/* Flushes the usage counts, for 'backup'. */
#pragma once

#include "cli/common/instance.h"

/* Has the calls that have ended so far written to the usage database. Failures are ignored. */
void usage_flush(const Instance *instance);
