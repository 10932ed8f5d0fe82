/* A person's servers, and their own credentials for each. */
#pragma once

#include "portal/http/request.h"

void servers_show(PortalRequest *req);

void server_show(PortalRequest *req);
void server_save(PortalRequest *req);
void server_forget(PortalRequest *req);

/* The plan's entry for the server that the query names. If it is not this person's, it answers and
 * gives NULL. */
json_object *server_of_request(PortalRequest *req);

/* Publishes a change, and goes back to the server's page. */
void server_finish_change(PortalRequest *req, json_object *server);
