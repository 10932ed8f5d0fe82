/* Both ends of a control socket. contract/control.h has the protocol. */
#pragma once

#include "lib/base/listener.h"
#include "lib/contract/control.h"
#include "lib/json/json-tree.h"

/* The client's side, which blocks. */

typedef struct ControlTarget {
    const char *runtime, *dir, *name;
    usec_t timeout;        /* 0 for the usual few seconds */
    const int *descriptor; /* if set, it goes with the request */
} ControlTarget;

json_object *control_request(const char *command);

/* Fails only if there is no reply, or with -EPROTONOSUPPORT if that is of another contract. */
int control_ask(const ControlTarget *target, json_object *request, json_object **reply);

/* Words such a failure. */
const char *control_explain(int error);
/* The same, but it replays the reply's log, and logs any failure. Returns NULL after one. */
json_object *control_command(const ControlTarget *target, json_object *request);

/* The daemon's side, on the loop. */

typedef struct ControlCall ControlCall;

/* Who may give a command. The administrator may give any. */
enum { FOR_ADMINISTRATOR = 0, FOR_OBSERVER = 1, FOR_PORTAL = 2 };

/* A table ends with an entry that has no name. */
typedef struct ControlCommand {
    const char *name;
    unsigned who;
    /* Fills in the reply and returns NULL, or returns why it failed. */
    const char *(*run)(void *userdata, json_object *request, json_object *reply, ControlCall *call);
} ControlCommand;

/* Takes the descriptor. */
void control_accept(int fd, SocketRole role, const ControlCommand *commands, void *userdata);
void control_close_all(void);

/* Whether its sender may see what servers have written to their logs. */
bool control_is_administrators(const ControlCall *call);

/* The descriptor that has come with the request, or -1. */
int control_take_descriptor(ControlCall *call);

/* For a command that takes time: its reply waits for control_finish(), which must follow. */
void control_defer(ControlCall *call);
void control_finish(ControlCall *call);
