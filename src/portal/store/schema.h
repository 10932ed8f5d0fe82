/* The portal's tables. Times are in seconds since 1970. Of a secret, only its hash is kept. */
#pragma once

#include "job/db.h"

extern const Schema portal_schema;
