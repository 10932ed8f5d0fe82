/* The token endpoint, and the one for revocation (RFC 7009). */
#pragma once

#include "portal/http/visit.h"

void token_serve(Visit *v);
void token_revoke(Visit *v);
