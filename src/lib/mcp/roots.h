/*
 * Keeps a client's roots from reaching a server when `clientRoots` is off. Some servers replace
 * their configured directories with the roots, even if they did not ask for them.
 */
#pragma once

#include "lib/json/json-text.h"
#include "lib/mcp/envelope.h"
#include "lib/mcp/message.h"

#define ROOTS_REFUSAL "roots are not passed to this server (clientRoots)"

/* Returns true if the message carries or announces roots, and so must not be forwarded. */
static inline bool roots_are_carried(const Message *m) {
    return m->method == METHOD_ROOTS_CHANGED || message_has(m, FIELD_INPUT_RESPONSE_ROOTS) ||
           message_has(m, FIELD_RESULT_ROOTS) ||
           jtext_is_array(message_get(m, FIELD_INPUT_RESPONSES));
}

/* Two edits that remove the "roots" capability from a message. Either may be a no-op. */
static inline void roots_hide_capability(const Message *m, RopeEdit edits[static 2]) {
    edits[0] = message_remove(m, FIELD_META_CAPABILITIES_ROOTS);
    edits[1] = m->method == METHOD_INITIALIZE ? message_remove(m, FIELD_CAPABILITIES_ROOTS)
                                              : (RopeEdit){0};
}

/*
 * Returns true if the POST must be refused. Usually that is only a request that carries roots,
 * since the capability is removed later and other messages are dropped. With `is_verbatim` the body
 * reaches the server unedited, so any trace of roots is refused.
 */
bool roots_refuse_body(const Envelope *body, bool is_verbatim);
