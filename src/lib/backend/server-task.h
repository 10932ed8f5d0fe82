/*
 * A task: work that a server continues after it has answered the call that began it. It keeps its
 * backend from being idle until the server shows that it has ended, its ttl passes, or its session
 * ends. Covers both the tasks of 2025-11-25 and the tasks extension of 2026-07-28.
 */
#pragma once

#include "lib/backend/call.h"

/* The "taskId" of an object, as it is written. Absent unless it is a string of bounded size. */
Slice server_task_id_in(Slice object);

/* To be called for each reply, before the call is answered. */
void server_task_note_reply(Call *call, const Message *reply);

/* Handles a task status notification. Returns the task's client if it has a session, else NULL. */
Client *server_task_note_status(Backend *b, const Message *notification);

/* For a backend that ends. The clients are told that their tasks have failed. */
void server_task_fail_all(Backend *b, const char *cause);
