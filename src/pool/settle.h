/* The requests that the relay answers in a server's place, once it knows what the server is. */
#pragma once

#include "pool/call.h"

/* Says whether the call needs no forwarding. It may then be gone, and the request with it. */
bool settle(Call *call, const Message *request);
