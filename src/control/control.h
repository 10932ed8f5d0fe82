/*
 * The control protocol: a client connects, writes one JSON object on a line, and gets one back.
 *
 * A request has "command". A reply has "error" if it failed, and may have "log", the lines that
 * were logged while it was served. One with "again" is worth asking for again in a moment. Each
 * has "contract": see base/contract.h.
 *
 * The sockets lie in a runtime folder, which is RUNTIME_FOLDER for the installed service and a
 * temporary one for a run:
 *
 *   pools/NAME.sock       a pool's link, for the front
 *   pools/.hub.sock       the hub's link, for the front
 *   pools/.draining       an empty file, there while the node drains, so that a new front knows
 *   observe/NAME.sock     a pool's commands that only read, for the status program
 *   portal/NAME.sock      a pool's commands for the portal, none of which starts a process
 *   portal/.hub.sock      the hub's
 *   control/NAME.sock     all of a pool's commands, for the administrator
 *   control/.front.sock   the front's
 *   control/.hub.sock     the hub's
 *   control/.portal.sock  the portal's
 *   .telemetry.sock       those of mcp-relay-telemetry, in observe/, portal/ and control/
 *   control/.run.sock     those of 'mcp-relay run'
 */
#pragma once

#include "base/json.h"
#include "base/listener.h"

#define RUNTIME_FOLDER "/run/mcp-relay/private"
#define LINK_FOLDER "pools"
#define SOCKET_SUFFIX ".sock"
#define FRONT_NAME ".front"
#define DRAIN_MARK ".draining"
#define RUN_NAME ".run"
#define HUB_NAME ".hub"
#define PORTAL_NAME ".portal"
#define TELEMETRY_NAME ".telemetry"

/* The client's side, which blocks. */

typedef struct ControlTarget {
    const char *runtime, *folder, *name;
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
