#pragma once

#include "cli/common/instance.h"

/* Lets its calls finish, and waits until the next pool serves. Logs its failure. */
bool restart_pool(const Instance *instance, const char *pool);
