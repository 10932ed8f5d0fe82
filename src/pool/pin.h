/*
 * A requestState that a modern process has issued. The server may have signed it with a key of that
 * process's own, so the retry must reach the same one, and that must not be stopped meanwhile.
 */
#pragma once

#include "pool/backend.h"

/* `state` is a JSON value, or absent. */
void pin_add(Backend *b, const Session *session, Slice state);

/* The backend that has issued it to this user, or NULL. The caller must give that a call at once.
 */
Backend *pin_take(Server *server, Slice user, Slice state);

bool pin_exists(Server *server, Slice user, Slice state);
void pin_forget_all(Backend *b);
void pin_on_timeout(Timer *timer);
