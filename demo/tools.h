/* The demo's tools: echo, add, and slow. They write only whole lines to `out`. */
#pragma once

#include "lib/mcp/message.h"

/* Returns the tool definitions as a JSON array. */
Slice tools_list(void);

void tools_call(Buffer *out, const Message *request);
void tools_cancel(Slice id);

/* For slow calls in progress: returns the timeout for poll(), and runs the steps that are due. */
int tools_next_timeout(void);
void tools_advance(Buffer *out);
