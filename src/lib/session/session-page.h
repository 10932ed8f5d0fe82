/*
 * The commands "sessions" and "kill", for any program that has sessions. Each does a page of them.
 * If its reply has "next", the caller asks again with that as "after", and calls are served in
 * between.
 */
#pragma once

#include "lib/json/json-tree.h"
#include "lib/session/session.h"

typedef struct SessionPage {
    json_object *reply;
    Slice id, user; /* what is asked for: ids that begin like that, or else that user's */
    uint64_t after; /* the serial of the last session that has been looked at */
    size_t n_looks, n_matches;
    Slice removed; /* the time of that user's removal, if that is what it is for */
} SessionPage;

#define KILLED "Connection closed: an administrator ended the session"

SessionPage session_page_begin(json_object *request, json_object *reply);

typedef enum PageVerdict { PAGE_IS_FULL, PAGE_SKIPS_IT, PAGE_WANTS_IT } PageVerdict;

/* To be called for each session after `after`, by their serials, until the page is full. */
PageVerdict session_page_look_at(SessionPage *page, const Session *session, uint64_t serial);

/* Adds it to the reply's "sessions". `pid` is that of its process, or 0. */
void session_page_describe(const SessionPage *page, const Session *session, const char *server,
                           pid_t pid);

/* Why the request will not do for "kill", or NULL. */
const char *session_page_check_kill(const SessionPage *page);

/* Adds it to the counts of "sessions" and "calls", and gives what to end it with. */
const CloseReason *session_page_count_kill(const SessionPage *page, const Session *session);
