/*
 * The portal's settings. Root builds them from relay.json, relay.env and the pool files, none of
 * which the portal can read, and hands them over. So the portal need not trust a pool about which
 * servers it has. See lib/contract/portal.h for the keys.
 */
#pragma once

#include "lib/base/clock.h"
#include "lib/http/url.h"
#include "lib/job/scratch.h"

typedef struct PortalSettings {
    /* From the command line: the directories for state, the logins file and the pools' sockets. */
    const char *state, *logins, *runtime;

    usec_t generation; /* increases with each reload, even across restarts */
    json_object *all;  /* NULL until it is set; the fields below borrow from it */
    const char *public_url;
    Url public;
    json_object *oidc;    /* NULL unless there is an identity provider */
    json_object *servers; /* those that need user credentials */
} PortalSettings;

extern PortalSettings portal_settings;

/* Keeps a reference to `all`. Returns false if it has no valid publicUrl. */
bool portal_settings_set(json_object *all);

/* Returns NULL unless the server needs user credentials. */
json_object *portal_settings_find_server(const char *name);

/* Returns NULL unless the server was added in the portal. */
json_object *portal_settings_find_added(const char *name);

/* Returns the user that auth.links maps `login` to, or else `login` itself. */
const char *portal_settings_follow_link(const char *login);
/* Returns the logins that are linked to the user. */
json_object *portal_settings_logins_of(const char *user);

/* Returns the URL that serves the most servers. */
const char *portal_settings_main_url(void);

/* Return a page's URL, with and without the origin. `path` is what follows /portal. */
const char *portal_url_of(const char *path);
const char *portal_path_of(const char *path);
