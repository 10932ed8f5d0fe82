/*
 * The clients: those that have registered themselves (RFC 7591), and those whose id is the URL of
 * a metadata document. Each is a scratch object with its "id", "name" and "redirectUris".
 */
#pragma once

#include "portal/http/request.h"

void client_register(PortalRequest *req);

bool client_has_document(const char *id);

/* What can be told without a fetch. Both give the problem as the end of a sentence. */
const char *client_id_fault(const char *id);

/* It may fetch the document. NULL, with a `problem`, if there is no such client. */
json_object *client_find(const char *id, const char **problem);

/* Keeps its registration from expiring. */
void client_note_use(const char *id);
void clients_expire(void);

/* For the token and revocation endpoints. Gives the id, or answers and gives NULL. A request that
 * names no client is taken for `usual`'s. */
const char *client_authenticate(PortalRequest *req, const char *usual);

/* An error of OAuth's, as JSON. */
void client_refuse(PortalRequest *req, int status, const char *error, const char *description);
