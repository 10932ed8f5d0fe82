#pragma once

#include "cli/common/instance.h"

/* Has the calls that have ended so far written to the database of usage, if that can be done. */
void usage_settle(const Instance *instance);
