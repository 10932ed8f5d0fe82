/* A person's own credentials for a server. */
#pragma once

#include "portal/http/request.h"

void server_show(PortalRequest *req);
void server_save(PortalRequest *req);
void server_forget(PortalRequest *req);

/*
 * Returns the settings of the server that the query names. If the person may not use that server,
 * or its credentials cannot be changed now, answers the request and returns NULL.
 */
json_object *server_of_request(PortalRequest *req);

/* Publishes a change, and redirects to the server's page. */
void server_finish_change(PortalRequest *req, json_object *server);
