/* The hub daemon's top-level object, which serves any number of named hubs to the front. */
#pragma once

#include "hub/views/view.h"
#include "lib/audit/recorder.h"
#include "lib/link/front-link.h"
#include "lib/session/registry.h"
#include "lib/session/session-page.h"

typedef struct Hub {
    SharedSettings shared;
    HubConfigs configs; /* from the front's latest hello */
    MemberTable member_table;
    Views views;
    SessionRegistry *registry;
    Backlog leftovers;
    Recorder recorder; /* for the tool calls that reach no pool */

    List named_hubs;
    List sessions; /* of all named hubs, oldest first */
    uint64_t last_serial;
    List behind; /* the sessions that have a backlog */
    FrontLinks *fronts;
    bool stopping;
    void (*members_changed)(struct Hub *hub); /* set by the owner */
} Hub;

/* Borrows its arguments. hub_clear() must be called even after a failure. `state` may be NULL. */
int hub_init(Hub *hub, const char *pool_dir, const char *state, const char *telemetry);
void hub_clear(Hub *hub);

/* Restores the stored sessions. Call only once. */
void hub_load_sessions(Hub *hub);

/* Applies the "hubs" array of the front's hello. */
int hub_configure(Hub *hub, json_object *hubs);

/* Fails all pending requests, and leaves the sessions stored for the next hub process. */
void hub_stop(Hub *hub);

/* dispatch.c. `body` is a finished envelope for a POST, and NULL otherwise. */
void hub_dispatch(Hub *hub, Exchange *x, const LinkOpen *open, const Envelope *body);

/* Describes the sessions of a page, or with `ends_them` ends them. */
void hub_serve_page(Hub *hub, SessionPage *page, bool ends_them);
