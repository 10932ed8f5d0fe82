/* Finds people's own credentials for a process that the relay starts by itself. */
#pragma once

#include "pool/core/server.h"

/* False if they depend on a request's headers, or on a group, which cannot be known here. */
bool borrowed_credentials_of(Server *server, Slice user, Credentials *credentials);

/* Whose a check may borrow next, or NULL. `except` is optional. */
const UserCredentials *borrowed_credentials_next(Server *server, const Digest *except);
