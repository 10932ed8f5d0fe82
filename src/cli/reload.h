#pragma once

#include "cli/instance.h"

/* Logs its failure. */
bool reload_instance(const Instance *instance);
