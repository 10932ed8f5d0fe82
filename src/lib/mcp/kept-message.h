/* A message that outlives its envelope. It holds a reference to the bytes instead of a copy. */
#pragma once

#include "lib/base/list.h"
#include "lib/mcp/message.h"

typedef struct KeptMessage {
    List node;   /* for a queue; unlinked when the message is freed */
    void *owner; /* who frees it, if that is not the queue */
    Message message;
    JsonMatches found;
} KeptMessage;

static inline KeptMessage *kept_message_new(const Message *m) {
    KeptMessage *kept = malloc(sizeof *kept);

    if (!kept)
        return NULL;
    list_init(&kept->node);
    kept->owner = NULL;
    kept->found = *m->found;
    kept->message = *m;
    kept->message.found = &kept->found;
    blob_ref(m->blob);
    return kept;
}

static inline void kept_message_free(KeptMessage **message) {
    KeptMessage *kept = TAKE_PTR(*message);

    if (!kept)
        return;
    list_remove(&kept->node);
    blob_unref(&kept->message.blob);
    free(kept);
}
