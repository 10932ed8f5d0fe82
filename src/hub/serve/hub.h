/* The hub's parts, joined: all that it serves to the front, under any number of names. */
#pragma once

#include "hub/views/view.h"
#include "lib/audit/recorder.h"
#include "lib/link/front-link.h"
#include "lib/session/registry.h"
#include "lib/session/session-page.h"

typedef struct Hub {
    SharedSettings shared;
    HubConfigs configs; /* as the front has last told them */
    MemberTable member_table;
    Views views;
    SessionRegistry *registry;
    Backlog leftovers;
    Recorder recorder; /* for the tool calls that reach no pool */

    List named_hubs;
    List sessions; /* of all sites, the oldest first */
    uint64_t last_serial;
    List behind;    /* those of them with a backlog */
    size_t n_calls; /* that a stop waits for */
    bool stopping;
    void (*members_changed)(struct Hub *hub); /* its owner's to set */
} Hub;

/* It borrows its arguments, and must be cleared also after a failure. `state` may be NULL. */
int hub_init(Hub *hub, const char *pool_dir, const char *state, const char *telemetry);
void hub_clear(Hub *hub);

/* Brings the stored sessions back. To be called once. */
void hub_load_sessions(Hub *hub);

/* Takes the "hubs" of the front's greeting. */
int hub_configure(Hub *hub, json_object *hubs);

/* Answers what is pending with errors, and leaves the sessions to the next hub. */
void hub_stop(Hub *hub);

/* dispatch.c. `body` is a finished envelope for a POST, and NULL otherwise. */
void hub_dispatch(Hub *hub, Exchange *x, const LinkOpen *open, const Envelope *body);

/* Describes the sessions of a page, or ends them. */
void hub_serve_page(Hub *hub, SessionPage *page, bool ends_them);
