/* People's own accounts at remote servers. Only the portal ever has a refresh token. */
#pragma once

#include "lib/oauth/grant.h"

/* For one of the plan's servers with "oauth". */
OAuthClient account_client_for(json_object *server);

/* Stores a grant that has just been redeemed or refreshed. */
void account_save(const char *owner, json_object *server, json_object *grant);

/* Whether this job has saved any, so that the next refresh may be due sooner. */
bool accounts_have_changed(void);

/* A remote server no longer takes the token, so it is refreshed soon. */
void account_note_refusal(const char *owner, const char *server);

/* For each server with anything to refresh: its "server", and when the first is "due". */
json_object *accounts_list_due(void);

/* Those of one server that are due, for as long as a job may take. */
/* After a change of the settings, which may have mended what has stalled them. */
void accounts_retry_stalled(void);
void accounts_refresh(json_object *server);
