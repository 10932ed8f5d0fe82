/* Fetches one small document, and waits for it. For logins and keys, never on a message's path. */
#pragma once

#include "lib/http-client/easy.h"
#include "lib/json/json-tree.h"

typedef struct HttpDocument {
    long status; /* 0 if there was no answer */
    Buffer body;
    char *dpop_nonce;
    Buffer challenge; /* WWW-Authenticate */
} HttpDocument;

/*
 * Says whether the status is one of success, and otherwise replaces `problem`. The URL must be
 * https, or http on loopback. A GET follows redirections that are no less secure.
 *
 * A URL that `is_untrusted` gets less time and size, no proxy and no redirection, and is opened
 * only at a public address.
 */
bool http_fetch(const HttpClientRequest *request, HttpDocument *fetched, Buffer *problem);
void http_document_clear(HttpDocument *fetched);

/* NULL unless the body is a JSON object. */
json_object *http_document_json(const HttpDocument *fetched);
