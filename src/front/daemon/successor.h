/*
 * An upgrade with no gap, as nginx does it: the old front starts the newly installed program with
 * its own listening sockets, and once that serves, only finishes its calls.
 *
 * The successor finds SUCCESSOR_VARIABLE set, and the control request "upgrade" on standard input,
 * since the unit's copies of the files are those from its start. It closes standard output when it
 * fails, and writes a byte there when it serves.
 */
#pragma once

#include "lib/base/listener.h"
#include "lib/json/json-tree.h"

typedef struct Successor {
    Watch report;
    void (*started)(struct Successor *successor, bool is_serving);
} Successor;

void successor_init(Successor *s, void (*started)(Successor *successor, bool is_serving));
void successor_clear(Successor *s);

/* `argv` is our own. On success, `started` is going to be called. */
int successor_start(Successor *s, char **argv, const Listener *listener, json_object *request);

/* For a front that is starting. Returns the request if it is a successor, and otherwise NULL. */
json_object *successor_take_over(void);

/* Tells the service manager and the old front that we serve. */
void successor_report(void);
