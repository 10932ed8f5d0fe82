/* A person's servers, and their own credentials for each. */
#pragma once

#include "portal/http/visit.h"

void servers_show(Visit *v);

void server_show(Visit *v);
void server_save(Visit *v);
void server_forget(Visit *v);

/* The plan's entry for the server that the query names. If it is not this person's, it answers and
 * gives NULL. */
json_object *server_of_visit(Visit *v);

/* Publishes a change, and goes back to the server's page. */
void server_finish_change(Visit *v, json_object *server);
