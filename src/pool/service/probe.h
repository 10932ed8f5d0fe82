/* Starts a server, greets it and lists its tools, for an operator who wants to know if it works. */
#pragma once

#include "pool/service/service.h"

typedef struct Probe Probe;

typedef struct ProbeSpec {
    Service *service;
    char *const *env;  /* see Credentials */
    Package candidate; /* see Tenant */
    bool is_in_effect; /* so what it lists is held to the pins */
    /* Gets "ok", and "startSeconds", "revision" and the names of its "tools"; or else the "failure"
     * and its "stderr". */
    json_object *report;
    /* The probe is gone by then. `tools` is a JSON array of their definitions. */
    void (*done)(void *owner, Slice tools);
    void *owner;
} ProbeSpec;

/* Returns why it cannot, or NULL if the owner is going to be told. */
const char *probe_begin(const ProbeSpec *spec, Probe **probe);
void probe_cancel(Probe **probe);

/*
 * Appends a "user.NAME=VALUE" for each of the server's ${user.NAME}: from `given`, which has
 * NAME=VALUE, or else a placeholder. Says whether all were given.
 */
bool probe_add_values(const ServerConfig *config, char *const *given, char ***env);
