/* The demo's tools: echo, add, and slow. What they write to `out` is whole lines. */
#pragma once

#include "lib/mcp/message.h"

/* As a JSON array. */
Slice tools_list(void);

void tools_call(Buffer *out, const Message *request);
void tools_cancel(Slice id);

/* For the slow calls under way: a timeout for poll(), and the steps that are due. */
int tools_next_timeout(void);
void tools_advance(Buffer *out);
