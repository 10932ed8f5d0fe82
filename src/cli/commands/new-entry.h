/* Builds the entry that 'mcp-relay add' writes, from a package name, a URL or a server.json. */
#pragma once

#include "lib/config/package-spec.h"
#include "lib/json/json-tree.h"

typedef struct NewEntry {
    /* Set by the caller. */
    const char *name;
    char *const *given; /* NAME=VALUE, from --env */
    char *const *args;
    bool has_portal;
    bool is_confined;    /* it is for the portal, whose values are never expanded */
    json_object *survey; /* if set, inputs are added to its "inputs", and none is required */
    char *const *stored; /* the secrets already in the .env file */
    const char *text;    /* the pool file's text */

    json_object *entry;
    Ecosystem ecosystem;
    char *package;     /* the package's name */
    size_t package_at; /* its index in the entry's "args" */
    char **secrets;    /* NAME=VALUE, for the .env file */
    char **values;     /* NAME=VALUE, for ${user.NAME} in the probe only */
    char **used;       /* names in `given` that a server.json input has taken */
    bool is_faulty;    /* an error has been logged */
} NewEntry;

void new_entry_clear(NewEntry *e);

/* `reference` is npm:PKG[@V] or pypi:PKG[@V]. */
void new_entry_from_package(NewEntry *e, const char *reference);
void new_entry_from_url(NewEntry *e, const char *url);
void new_entry_from_server_json(NewEntry *e, json_object *server);

/* Finishes an entry for the portal, or refuses it. `personal` is as in AddOptions. */
void new_entry_confine(NewEntry *e, const char *added_by, char *const *personal);

/* The functions below are for server-json.c. */

/* Writes the text so that nothing in it is expanded, even together with what `out` has. */
void new_entry_write_literally(Buffer *out, Slice text);
/* The same for a confined entry. The administrator's own values may name variables. */
void new_entry_write_given(const NewEntry *e, Buffer *out, const char *value);
/* Returns true if the variable can decide what is installed or run, or whom that trusts. */
bool new_entry_variable_chooses_code(const char *name);
void new_entry_add_given_args(NewEntry *e, char *const *args);

void new_entry_refuse(NewEntry *e, const char *format, ...) PRINTF_LIKE(2, 3);

/* Sets the entry's command and first arguments. `version` and `registry` may be NULL. */
void new_entry_begin_package(NewEntry *e, Ecosystem ecosystem, const char *package,
                             const char *version, const char *registry);
void new_entry_set_version(NewEntry *e, const char *version);
void new_entry_add_args(NewEntry *e, char *const *args);

/* Adds the --env values that no input has taken to the entry's "env". */
void new_entry_add_given(NewEntry *e);

/* Queues the value for the .env file, and writes a ${VARIABLE} reference to `out`. */
void new_entry_write_secret(NewEntry *e, Buffer *out, const char *name, const char *value);

/* Returns the entry's object under `key`, creating it if needed. */
json_object *new_entry_member(NewEntry *e, const char *key);
