/*
 * `notify`: posts a line for each event to a chat channel or a pager. Events that come together go
 * in one post, and a post that fails is tried again. No argument is ever in one.
 */
#pragma once

#include "lib/contract/telemetry.h"
#include "lib/json/json-tree.h"

int notifier_init(void);
void notifier_clear(void);

/* Borrows `settings`. Until the first call, events only wait. */
void notifier_configure(json_object *settings);

/* Ignores a record that is of a call. */
void notifier_add_record(const CallRecord *record);
/* `approval` is a row of approval-store.h. */
void notifier_add_approval(json_object *approval);

/* For shutdown: tries once, right now. */
void notifier_finish(void);

/* Adds "sentNotifications" and "droppedNotifications", which count events. */
void notifier_describe(json_object *out);
