#pragma once

#include "cli/common/instance.h"

/* Logs its failure. */
bool reload_instance(const Instance *instance);
