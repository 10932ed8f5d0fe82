/* Asks the pools and the hub, on their sockets for the portal. */
#pragma once

#include "portal/store/settings.h"

/* Scratch, for pool_ask(). */
json_object *pool_request(const char *command);

/* The reply, which is scratch. It has an "error" also if there has been none. */
json_object *pool_ask(const char *pool, json_object *request);
json_object *pool_ask_within(const char *pool, json_object *request, usec_t timeout);

/* Their names, as an array. */
json_object *pools_list(bool with_hub);

/* Gives each page of "sessions" or "kill" to `take`, which may be NULL, and ends it with false. */
bool pool_page_through(const char *pool, json_object *request,
                       bool (*take)(json_object *page, const char *pool, void *userdata),
                       void *userdata);
