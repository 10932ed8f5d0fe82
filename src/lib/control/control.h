/* Both ends of a control socket. contract/control.h has the protocol. */
#pragma once

#include "lib/base/listener.h"
#include "lib/contract/control.h"
#include "lib/json/json-tree.h"

/* The client's side, which blocks. */

typedef struct ControlTarget {
    const char *runtime, *dir, *name;
    usec_t timeout;        /* 0 for the default of 10 s */
    const int *descriptor; /* if set, passed with the request */
} ControlTarget;

json_object *control_request(const char *command);

/* Fails only if there is no reply, or with -EPROTONOSUPPORT if CONTRACT_VERSION differs. */
int control_ask(const ControlTarget *target, json_object *request, json_object **reply);

/* Describes an error from control_ask(). */
const char *control_explain(int error);
/* Like control_ask(), but replays the reply's log. On any failure, logs it and returns NULL. */
json_object *control_command(const ControlTarget *target, json_object *request);

/* The daemon's side, on the event loop. */

typedef struct ControlCall ControlCall;

/* Who may send a command. The administrator may send any. The last is for SOCKET_SERVICE. */
enum { FOR_ADMINISTRATOR = 0, FOR_OBSERVER = 1, FOR_PORTAL = 2, FOR_SERVICE = 4 };

/* A table ends with an entry that has no name. */
typedef struct ControlCommand {
    const char *name;
    unsigned who;
    /* Fills in the reply and returns NULL, or returns an error message. */
    const char *(*run)(void *userdata, json_object *request, json_object *reply, ControlCall *call);
} ControlCommand;

/* Takes ownership of the descriptor. */
void control_accept(int fd, SocketRole role, const ControlCommand *commands, void *userdata);
void control_close_all(void);

/* Returns true for the administrator and the portal, who may see servers' log output. */
bool control_is_privileged(const ControlCall *call);
bool control_is_administrators(const ControlCall *call);

/* Returns the descriptor that was passed with the request, or -1. */
int control_take_descriptor(ControlCall *call);

/* For a slow command: holds the reply back until control_finish(), which must be called. */
void control_defer(ControlCall *call);
void control_finish(ControlCall *call);
