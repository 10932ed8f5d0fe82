/* Keeps the package of each of a pool's servers installed, and at the version that is wanted. */
#pragma once

#include "pool/service/service.h"

typedef struct Installations Installations;

/* Returns NULL if out of memory. */
Installations *installations_new(Pool *pool, Launcher *launcher, Services *services);
/* Cancels all jobs that are under way. */
void installations_free(Installations **all);

/* Call when the services have changed, before any unlisted service is freed. */
int installations_configure(Installations *all);

/* Adds "package" to a server's status, if it has one. */
void installations_describe(const Installations *all, const Service *service, json_object *out);

/*
 * The rest serve the control commands "install" and "package"; see lib/contract/control.h. They
 * return an error message, or NULL on success.
 */
const char *installations_prepare(Installations *all, const ServerConfig *config,
                                  json_object *request, json_object *reply);
const char *installations_update(Installations *all, json_object *request, json_object *reply);
const char *installations_switch(Installations *all, json_object *request);
const char *installations_adopt(Installations *all, json_object *request, json_object *reply);
const char *installations_uninstall(Installations *all, json_object *request, json_object *reply);

/* Sets `package` to what installations_prepare() has installed, if there is any. */
void installations_find_prepared(const Installations *all, const ServerConfig *config,
                                 Package *package);
