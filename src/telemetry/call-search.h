/*
 * Searching the call record: the command "calls".
 *
 * The request may have a "user", "server", "tool" (with "*" for any text), "outcome" and "grep";
 * "since" and "until" in seconds since 1970; or one call's "id". With "withBodies", the calls have
 * their "arguments" and "result", as JSON text.
 *
 * The reply has at most "limit" "calls", the newest first unless "oldestFirst", and perhaps fewer.
 * While it has "next", the client can ask again with that as "after". The first page counts those
 * "unrecorded".
 */
#pragma once

#include "telemetry/store.h"

/* For the first page, and for the others. */
extern const StoreQuestion calls_question, further_calls_question;
