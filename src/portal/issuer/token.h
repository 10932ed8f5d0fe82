/* The token endpoint, and the revocation endpoint (RFC 7009). */
#pragma once

#include "portal/http/request.h"

void token_serve(PortalRequest *req);
void token_revoke(PortalRequest *req);
