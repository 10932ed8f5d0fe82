/* The demo's tools: echo, add, and slow. What they write to `out` is whole lines. */
#pragma once

#include "lib/mcp/message.h"

/* The member in the result of tools/list. */
extern const char tools_list[];

void tools_call(Buffer *out, const Message *request);
void tools_cancel(Slice id);

/* For the slow calls under way: a timeout for poll(), and the steps that are due. */
int tools_next_timeout(void);
void tools_advance(Buffer *out);
