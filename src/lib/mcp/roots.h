/*
 * The ways in which a client's roots can reach a server, for when `clientRoots` is off. Some
 * servers replace the folders that they were given with the roots, even if those come unasked.
 */
#pragma once

#include "lib/json/json-text.h"
#include "lib/mcp/envelope.h"
#include "lib/mcp/message.h"

#define ROOTS_REFUSAL "roots are not passed to this server (clientRoots)"

/* Such a message cannot be passed on. */
static inline bool roots_are_carried(const Message *m) {
    return m->method == METHOD_ROOTS_CHANGED || message_has(m, FIELD_INPUT_RESPONSE_ROOTS) ||
           message_has(m, FIELD_RESULT_ROOTS) ||
           jtext_is_array(message_get(m, FIELD_INPUT_RESPONSES));
}

/* Two edits that take the capability out of a message. Either may do nothing. */
static inline void roots_hide_capability(const Message *m, RopeEdit edits[static 2]) {
    edits[0] = message_remove(m, FIELD_META_CAPABILITIES_ROOTS);
    edits[1] = m->method == METHOD_INITIALIZE ? message_remove(m, FIELD_CAPABILITIES_ROOTS)
                                              : (RopeEdit){0};
}

/*
 * Whether a POST must be refused. Usually only a request with roots is, since the capability is
 * taken out later and other messages are dropped. One that `is_verbatim` reaches the server
 * unedited.
 */
bool roots_refuse_body(const Envelope *body, bool is_verbatim);
