/* mcp-relay check --probe: has a pool start each server, and prints what came of it. */
#pragma once

#include "cli/check/prober.h"

/* `only` names one server, or is NULL. For `state`, see Prober. Returns how many failed. */
unsigned probe_all(RelayConfig *relay, const char *only, const char *state);

/* With the variables of that entry in `users`. NULL after a failure to ask, which is logged. */
json_object *probe_once(const Prober *prober, json_object *draft, int64_t number);
void probe_print_result(const char *server, json_object *result);
/* Gives how many of the paths in its sandbox the pool's user cannot use. */
unsigned probe_report_closed_paths(const Prober *prober, const ServerConfig *server,
                                   json_object *result);
