/* Borrows a user's credentials for a process that the relay starts by itself. */
#pragma once

#include "pool/core/server.h"

/* Returns false if they depend on a request's headers or claims, which are not known here. */
bool borrowed_credentials_of(Server *server, Slice user, Credentials *credentials);

/* Returns the credentials that a health check may borrow next, or NULL. `except` is optional. */
const UserCredentials *borrowed_credentials_next(Server *server, const Digest *except);
