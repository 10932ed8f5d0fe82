/* Explains why an HTTP response is not a valid MCP response. */
#pragma once

#include "lib/http-client/easy.h"
#include "lib/mcp/line-reader.h"

/* `body` is complete, and of type `kind`. Its message is appended whole, unmasked and unescaped. */
void status_explain(Buffer *out, const CurlEasy *response, LineKind kind, const LineReader *body);
