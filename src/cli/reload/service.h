/* Reloads the installed service, through systemd. Each function logs its failure. */
#pragma once

#include "cli/common/instance.h"

/* Reloads a whole relay: either the service, or a run, which does the work itself. */
bool reload_instance(const Instance *instance);

/* The units call these when they start. */
bool installed_start_all(const Instance *instance);
bool installed_configure_pool(const Instance *instance, const char *name);
bool installed_configure_portal(const Instance *instance);
bool installed_configure_telemetry(const Instance *instance);
bool installed_configure_front(const Instance *instance);
