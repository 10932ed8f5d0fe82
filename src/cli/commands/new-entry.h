/* The entry that mcp-relay add writes, from a package's name, a URL or a server.json. */
#pragma once

#include "lib/config/package-spec.h"
#include "lib/json/json-tree.h"

typedef struct NewEntry {
    /* The caller's to set. */
    const char *name;
    char *const *given; /* NAME=VALUE, from --env */
    char *const *args;
    bool has_portal;
    char *const *stored; /* the secrets of the .env file */
    const char *text;    /* of the pool file */

    json_object *entry;
    Ecosystem ecosystem;
    char *package;     /* its name */
    size_t package_at; /* in `args` */
    char **secrets;    /* NAME=VALUE, for the .env file */
    char **values;     /* NAME=VALUE, for ${user.NAME} in the probe alone */
    char **used;       /* the names of those given that an input has taken */
    bool is_faulty;    /* which has been logged */
} NewEntry;

void new_entry_clear(NewEntry *e);

/* `reference` is npm:PKG[@V] or pypi:PKG[@V]. */
void new_entry_from_package(NewEntry *e, const char *reference);
void new_entry_from_url(NewEntry *e, const char *url);
void new_entry_from_server_json(NewEntry *e, json_object *server);

/* The rest are for server-json.c. */

void new_entry_refuse(NewEntry *e, const char *format, ...) PRINTF_LIKE(2, 3);

/* Gives it its command and first arguments. `version` and `registry` may be NULL. */
void new_entry_begin_package(NewEntry *e, Ecosystem ecosystem, const char *package,
                             const char *version, const char *registry);
void new_entry_set_version(NewEntry *e, const char *version);
void new_entry_add_args(NewEntry *e, char *const *args);

/* Those that no input has taken become its variables. */
void new_entry_add_given(NewEntry *e);

/* Has the value go in the .env file, and writes the reference to it. */
void new_entry_write_secret(NewEntry *e, Buffer *out, const char *name, const char *value);

/* The object under that key, which is made if need be. */
json_object *new_entry_member(NewEntry *e, const char *key);
