/* mcp-relay check --probe: has a pool start each server, and prints what came of it. */
#pragma once

#include "cli/setup.h"

/* `only` names one server, or is NULL. Returns how many failed. */
unsigned probe_all(Setup *setup, const char *only);
