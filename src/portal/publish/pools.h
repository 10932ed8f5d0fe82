/* Sends control requests to the pools and the hub, on their sockets for the portal. */
#pragma once

#include "portal/store/settings.h"

/* Returns a scratch request for pool_ask(). */
json_object *pool_request(const char *command);

/* Returns the reply, in scratch memory. If no reply came, the result has an "error" too. */
json_object *pool_ask(const char *pool, json_object *request);
json_object *pool_ask_within(const char *pool, json_object *request, usec_t timeout);

/* Has a server started with the credentials that the user has just saved for it. */
void pool_try_credentials(json_object *server, const char *user, bool wait);

/* Returns the front's reply to "identify". */
json_object *front_identify(const char *user);

/* Has the pools hand their latest calls to telemetry. */
void pools_flush_records(void);

/* Returns the pools' names, as an array. */
json_object *pools_list(bool with_hub);
/* A name from a form goes into a path, so it must pass this first. */
bool pools_have(const char *name);

/*
 * Passes each page of a "sessions" or "kill" reply to `take` (which may be NULL), until that
 * returns false. Returns false if the pool reports an error or does not answer.
 */
bool pool_page_through(const char *pool, json_object *request,
                       bool (*take)(json_object *page, const char *pool, void *userdata),
                       void *userdata);
