/* The CORS headers for a request whose Origin has been allowed. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/http/head.h"

void cors_write_headers(Buffer *out, const RequestHead *head);
