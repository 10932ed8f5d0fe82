/* Keeps the package of each of a pool's servers installed, and at the version that is wanted. */
#pragma once

#include "pool/service/service.h"

typedef struct Installations Installations;

/* NULL without memory. */
Installations *installations_new(Pool *pool, Launcher *launcher, Services *services);
/* It ends all that is under way. */
void installations_free(Installations **all);

/* To be called when the services have changed, before any that is unlisted is freed. */
int installations_configure(Installations *all);

/* Adds "package" to a server's status, if it has one. */
void installations_describe(const Installations *all, const Service *service, json_object *out);

/*
 * The rest take time, so a request is repeated for as long as its reply is "pending", with the
 * "progress". Only the first has "begins". They return why they have failed, or NULL.
 */

/*
 * Installs what the entry would run, which need not be in effect. The reply has the "package". With
 * "probed", it notes that this has started with a real key.
 */
const char *installations_prepare(Installations *all, const ServerConfig *config,
                                  json_object *request, json_object *reply);
/* What that has installed. It stays zeroed if there is none. */
void installations_find_prepared(const Installations *all, const ServerConfig *config,
                                 Package *package);

/*
 * Gets another version ready, and probes it. The request may have a "version", or "rollback"; and
 * "values" for ${user.NAME}. The reply has the versions "from" and "to"; and unless it is
 * "upToDate", an "id" to switch to, the "oldTools" and "newTools", and how many would be
 * "withheld".
 */
const char *installations_update(Installations *all, json_object *request, json_object *reply);
/* To the request's "id". With "approve", its tools are trusted. */
const char *installations_switch(Installations *all, json_object *request);

/* Gives the cache from before the server was installed to that "user". The reply has the "files".
 */
const char *installations_adopt(Installations *all, json_object *request, json_object *reply);
/* Deletes the packages and the lock of a server that has been removed. */
const char *installations_uninstall(Installations *all, json_object *request, json_object *reply);
