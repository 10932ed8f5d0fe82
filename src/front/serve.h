/* The rules of MCP's HTTP transports: what a complete request asks for, and whether it may. */
#pragma once

#include "front/request.h"
#include "front/route.h"

/* Answers the request, passes it to a pool, or leaves it among the waiting to be served again. */
void serve(Request *r);
