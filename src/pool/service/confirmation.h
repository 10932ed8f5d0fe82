/* The messages by which a caller's own client is asked to confirm a call, in either era. */
#pragma once

#include "lib/json/json-tree.h"
#include "lib/mcp/message.h"

/* `capabilities` are the client's. */
bool confirmation_is_possible(Slice capabilities);

/* `details` is the "call" of approval.h, and `approval` the id. */
void confirmation_write_request(Buffer *out, const char *approval, uint64_t serial,
                                json_object *details);
void confirmation_write_cancellation(Buffer *out, const char *approval, uint64_t serial);
/* Returns the `serial` that a response is for, or 0 if it answers no confirmation. */
uint64_t confirmation_read_response(const Message *response, bool *is_accepted);

/* The reply to a stateless call with that `id`. */
void confirmation_write_input_required(Buffer *out, Slice id, const char *approval,
                                       json_object *details);

/* Returns true if the call is a retry after that, with the answer. `approval` gets an id. */
bool confirmation_read_retry(const Message *call, char *approval, bool *is_accepted);

/* Writes a retry as the call was at first. */
void call_write_without_input(Buffer *out, const Message *call);
