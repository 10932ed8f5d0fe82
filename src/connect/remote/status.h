/* Puts into words why a response is not what MCP asks for. */
#pragma once

#include "protocol/mcp/line-reader.h"
#include "web/easy.h"

/* `body` is complete, and of that kind. What it says is appended whole, and not yet made safe. */
void status_explain(Buffer *out, const Easy *response, LineKind kind, const LineReader *body);
