/* Fetches one small document, and waits for it. For logins and keys, never on a message's path. */
#pragma once

#include "base/json.h"
#include "web/easy.h"

typedef struct Fetched {
    long status; /* 0 if there was no answer */
    Buffer body;
    char *dpop_nonce;
    Buffer challenge; /* WWW-Authenticate */
} Fetched;

/*
 * Says whether the status is one of success, and otherwise replaces `problem`. The URL must be
 * https, or http on loopback. A GET follows redirections that are no less secure.
 *
 * A URL that `is_from_stranger` gets less time and size, no proxy and no redirection, and is opened
 * only at a public address.
 */
bool web_fetch(const WebRequest *request, Fetched *fetched, Buffer *problem);
void fetched_clear(Fetched *fetched);

/* NULL unless the body is a JSON object. */
json_object *fetched_json(const Fetched *fetched);

/* Whether a URL may be opened on the word of another: one on the network must not name a port of
 * this host's. */
bool web_may_follow(const char *from, const char *to);
