/* Starts a server, initializes it and lists its tools, to show an operator whether it works. */
#pragma once

#include "pool/service/service.h"

typedef struct Probe Probe;

typedef struct ProbeSpec {
    Service *service;
    char *const *env;  /* see Credentials */
    Package candidate; /* see Tenant */
    bool is_in_effect; /* this is the entry in effect, so its tools are checked against the pins */
    bool reports_definitions; /* the report gets the tools' "definitions" too, as JSON text */
    /*
     * Gets "ok", and either "startSeconds", "revision" and the names of the "tools", or the
     * "failure" and its "stderr".
     */
    json_object *report;
    /* Called after the probe has been freed. `tools` is a JSON array of tool definitions. */
    void (*done)(void *owner, Slice tools);
    void *owner;
} ProbeSpec;

/* Returns an error message, or NULL if `done` is going to be called. */
const char *probe_begin(const ProbeSpec *spec, Probe **probe);
void probe_cancel(Probe **probe);

/*
 * Appends a "user.NAME=VALUE" for each of the server's ${user.NAME}: from `given`, which has
 * NAME=VALUE, or else a placeholder. Returns true if all were given and the server needs no OAuth.
 */
bool probe_add_values(const ServerConfig *config, char *const *given, char ***env);
