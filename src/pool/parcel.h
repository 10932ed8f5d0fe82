/* A message that is kept beyond the envelope that it came in. It shares the bytes. */
#pragma once

#include "base/list.h"
#include "protocol/mcp/message.h"

typedef struct Call Call;

typedef struct Parcel {
    List node;  /* while it waits for a handshake */
    Call *call; /* whose request it is, and who frees it */
    Message message;
    JsonMatches found;
} Parcel;

static inline Parcel *parcel_new(const Message *m) {
    Parcel *p = malloc(sizeof *p);

    if (!p)
        return NULL;
    list_init(&p->node);
    p->call = NULL;
    p->found = *m->found;
    p->message = *m;
    p->message.found = &p->found;
    blob_ref(m->blob);
    return p;
}

static inline void parcel_free(Parcel **parcel) {
    Parcel *p = TAKE_PTR(*parcel);

    if (!p)
        return;
    list_remove(&p->node);
    blob_unref(&p->message.blob);
    free(p);
}
