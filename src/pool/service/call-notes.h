/* What the stages remember of a tool call until it ends. Most calls need none. */
#pragma once

#include "lib/contract/approval.h"
#include "lib/mcp/tool-hints.h"
#include "pool/service/pool-session.h"

typedef struct CallNotes {
    /* While a rule's `hint` has yet to be checked with the call's process. */
    KeptMessage *original;
    ToolHint assumed_hint;
    ToolHint process_hint; /* once that has turned out to be worse */

    char approval[APPROVAL_ID_SIZE + 1];
    Digest approved_key; /* zero until it is approved */
    char *approver;
    unsigned n_rounds; /* of `input_required` since then */

    bool is_for_relay; /* it calls the relay's own tool, and so is recorded with no process */
    Buffer bodies[RECORD_BODIES];
    uint8_t cut_bodies;
} CallNotes;

static inline CallNotes *call_notes_find(const Call *call) {
    return *call_userdata(call);
}

/* Makes them if need be. Returns NULL if out of memory. */
CallNotes *call_notes(Call *call);
void call_notes_free(Call *call);

/* These keep what `record` asks for. The first returns false if out of memory. */
bool call_notes_keep_arguments(Call *call, const Message *request);
void call_notes_keep_result(Call *call, Slice result);

/* Returns the secrets that the session's process has, or would have. May set `*has_failed`. */
const Mask *pool_session_mask(PoolSession *s, bool *has_failed);
