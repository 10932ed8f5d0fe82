/* The notifications that a subscriptions/listen asks for, and those that a server has to offer. */
#pragma once

#include "lib/mcp/message.h"

/* These return a bit mask of lists. */
unsigned listen_lists_asked_for(Slice filter);
unsigned listen_lists_offered(Slice capabilities);
unsigned listen_list_changed_by(const Message *notification);

bool listen_offers_resources(Slice capabilities);

/* Adds the members of a filter to a run of members. */
void listen_write_filter(Buffer *members, unsigned lists, char *const *uris);

void listen_write_acknowledgement(Buffer *out, Slice id, unsigned lists, char *const *uris);
void listen_write_acknowledgement_of(Buffer *out, Slice id, const Buffer *members);
