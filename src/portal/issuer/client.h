/*
 * OAuth clients: those that have registered dynamically (RFC 7591), and those whose id is the URL
 * of a metadata document. Each is a scratch object with its "id", "name" and "redirectUris".
 */
#pragma once

#include "portal/http/request.h"

void client_register(PortalRequest *req);

bool client_has_document(const char *id);

/* Checks an id without fetching anything. Here and below, a problem is the end of a sentence. */
const char *client_id_fault(const char *id);

/* May fetch the metadata document. Returns NULL, with a `problem`, if there is no such client. */
json_object *client_find(const char *id, const char **problem);

/* Keeps the client's registration from expiring. */
void client_note_use(const char *id);
void clients_expire(void);

/*
 * For the token and revocation endpoints. Returns the client's id, or answers the request and
 * returns NULL. A request that names no client is attributed to `usual`.
 */
const char *client_authenticate(PortalRequest *req, const char *usual);

/* Answers with an OAuth error in JSON. */
void client_refuse(PortalRequest *req, int status, const char *error, const char *description);
