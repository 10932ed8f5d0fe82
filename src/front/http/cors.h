/* The CORS headers for a request whose Origin has been allowed. */
#pragma once

#include "base/buffer.h"
#include "protocol/http/head.h"

void cors_write_headers(Buffer *out, const Head *head);
