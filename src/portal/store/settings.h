/*
 * The portal's configuration. Root makes it from relay.json, relay.env and the pool files, none of
 * which the portal can read, and hands it over. So the portal need not believe a pool about which
 * servers it has. See lib/config/portal-config.h for the keys.
 */
#pragma once

#include "lib/base/clock.h"
#include "lib/http/url.h"
#include "lib/job/scratch.h"

typedef struct PortalSettings {
    /* From the command line: the folders of our own files, of the logins, and above the pools'
     * sockets. */
    const char *state, *logins, *runtime;

    usec_t generation; /* greater for each later plan, also after a restart of the portal */
    json_object *all;  /* NULL until there is one; the rest borrows from it */
    const char *public_url;
    Url public;
    json_object *oidc;    /* NULL unless people sign in at a provider */
    json_object *servers; /* those that need people's own credentials */
} PortalSettings;

extern PortalSettings portal_settings;

/* Adds a reference. False if it is no plan. */
bool portal_settings_set(json_object *all);

/* NULL unless it needs people's own credentials. */
json_object *portal_settings_find_server(const char *name);

/* The user that a login stands for (auth.links). */
const char *portal_settings_follow_link(const char *login);

/* Of a page: with the origin, and without it. `path` is what follows /portal. */
const char *portal_url_of(const char *path);
const char *portal_path_of(const char *path);
