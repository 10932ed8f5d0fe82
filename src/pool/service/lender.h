/* Finds people's own credentials for a process that the relay starts by itself. */
#pragma once

#include "pool/core/server.h"

/* False if they depend on a request's headers, or on a group, which cannot be known here. */
bool lender_fill_in(Server *server, Slice user, Credentials *credentials);

/* Whose a check may borrow next, or NULL. `except` is optional. */
const Belongings *lender_find(Server *server, const Digest *except);
