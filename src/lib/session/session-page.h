/*
 * Pagination for the commands "sessions" and "kill", in the pool and the hub. If a reply has
 * "next", the caller repeats the command with that as "after". Calls are served between pages.
 */
#pragma once

#include "lib/json/json-tree.h"
#include "lib/session/session.h"

typedef struct SessionPage {
    json_object *reply;
    Slice id, user; /* the filter: this user's sessions if set, else ids with this prefix */
    uint64_t after; /* the serial of the last session that has been looked at */
    size_t n_looks, n_matches;
    Slice removed; /* when the user was removed, if that is why the sessions are killed */
} SessionPage;

#define KILLED "Connection closed: an administrator ended the session"

SessionPage session_page_begin(json_object *request, json_object *reply);

typedef enum PageVerdict { PAGE_IS_FULL, PAGE_SKIPS_IT, PAGE_WANTS_IT } PageVerdict;

/* To be called for each session after `after`, by their serials, until the page is full. */
PageVerdict session_page_look_at(SessionPage *page, const Session *session, uint64_t serial);

/* Adds the session to the reply's "sessions", and returns that item. `pid` is that of its process,
 * or 0. */
json_object *session_page_describe(const SessionPage *page, const Session *session,
                                   const char *server, pid_t pid);

/* Returns why the request is invalid for "kill", or NULL. */
const char *session_page_check_kill(const SessionPage *page);

/* Counts the session in the reply's "sessions" and "calls", and returns its close reason. */
const CloseReason *session_page_count_kill(const SessionPage *page, const Session *session);
