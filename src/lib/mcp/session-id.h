/* The secret that names a session: 128 bits, written as 32 lower-case hex digits. */
#pragma once

#include "lib/base/slice.h"

/* How many of its digits name a session in the log, and to the administrator. */
#define SESSION_ID_PREFIX 12

typedef struct SessionId {
    uint64_t half[2];
} SessionId;

typedef struct SessionIdText {
    char text[33];
} SessionIdText;

/* Generates a random id whose first digits are replaced by `tag` (up to NODE_TAG_MAX digits). */
int session_id_generate(SessionId *id, const char *tag);

bool session_id_parse(Slice text, SessionId *id);
Slice session_id_format(const SessionId *id, SessionIdText *storage);

/* In constant time. */
bool session_id_equal(const SessionId *a, const SessionId *b);

/* The part that may be logged and shown. It is enough to name a session, but not to use it. */
Slice session_id_prefix(const SessionId *id, SessionIdText *storage);
bool session_id_parse_prefix(Slice text, SessionId *id);

/* The prefix as a number. It is unique among the sessions of a pool. */
uint64_t session_id_key(const SessionId *id);
