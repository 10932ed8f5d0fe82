/* Puts into words why a response is not what MCP asks for. */
#pragma once

#include "lib/http-client/easy.h"
#include "lib/mcp/line-reader.h"

/* `body` is complete, and of that kind. What it says is appended whole, and not yet made safe. */
void status_explain(Buffer *out, const CurlEasy *response, LineKind kind, const LineReader *body);
