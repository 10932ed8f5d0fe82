/* `pin`: a tool is trusted as it was first seen, and withheld if it is new or changed later. */
#pragma once

#include "pool/service/service.h"

bool pinning_withholds(const Service *service, const char *tool);
size_t pinning_count_withheld(const Service *service);

/* For a tool on its way to a client. `w` is NULL if it is cached. It notes what it withholds. */
bool pinning_admits_tool(Service *service, Worker *w, Slice tool);

/* Whether the present tools of that process have been compared with the pins. */
bool pinning_knows_tools(const Worker *w);

/* For a process whose tools are known: why it must not get that call, or NULL. */
const char *pinning_check_call(Worker *w, const Message *call);

/* Adds an object for each, with its "name", its "definition", and the "approved" one if any. */
void pinning_describe_withheld(Service *service, json_object *array);

/*
 * Approves that withheld tool, or with NULL all, and adds them to `approved` in the same form.
 * With `only`, it is just the definition with that SHA-256. Returns why it cannot, or NULL.
 */
const char *pinning_approve(Service *service, const char *tool, const Digest *only,
                            json_object *approved);
/* For a tool that a probe has seen, so that one which has changed is known before it is called. */
void pinning_note_probed(Service *service, Slice tool);

/* The rest are for a JSON array of the tools that another version of the server lists. */

typedef struct UnapprovedCounts {
    unsigned n_new, n_changed;
} UnapprovedCounts;

/* Of those that would be withheld. */
UnapprovedCounts pinning_count_unapproved(const Service *service, Slice tools);
int pinning_approve_all(Service *service, Slice tools);
/* That version is in effect now. `tools` may be absent. */
void pinning_note_switch(Service *service, Slice tools);
