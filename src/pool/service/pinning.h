/* `pin`: a tool is trusted as it was first seen, and withheld if it is new or changed later. */
#pragma once

#include "pool/service/service.h"

bool pinning_withholds(const Service *service, const char *tool);
size_t pinning_count_withheld(const Service *service);

/* Returns false, and records the tool as withheld, unless it is approved. `w` is NULL if cached. */
bool pinning_admits_tool(Service *service, Worker *w, Slice tool);

/* Returns true if the process's current tools have been compared with the pins. */
bool pinning_knows_tools(const Worker *w);

/* Returns why the call must be refused, or NULL. Requires pinning_knows_tools(). */
const char *pinning_check_call(Worker *w, const Message *call);

/* Adds an object for each withheld tool: "name", "definition", and any "approved" definition. */
void pinning_describe_withheld(Service *service, json_object *array);

/*
 * Approves the withheld `tool`, or with NULL all of them, and adds them to `approved` as
 * pinning_describe_withheld() does. With `only`, approves just the definition with that SHA-256.
 * Returns an error message, or NULL on success.
 */
const char *pinning_approve(Service *service, const char *tool, const Digest *only,
                            json_object *approved);
/* Checks a tool that a probe has seen, so that a change is noticed before the tool is called. */
void pinning_note_probed(Service *service, Slice tool);

/* In the rest, `tools` is a JSON array of the tools that another version of the server lists. */

typedef struct UnapprovedCounts {
    unsigned n_new, n_changed;
} UnapprovedCounts;

/* Counts the tools that would be withheld. */
UnapprovedCounts pinning_count_unapproved(const Service *service, Slice tools);
int pinning_approve_all(Service *service, Slice tools);
/* Call when the other version has taken effect. `tools` may be absent. */
void pinning_note_switch(Service *service, Slice tools);
