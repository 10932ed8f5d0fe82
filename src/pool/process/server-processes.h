/* All the processes of one server, spares included, and how their starts have gone. */
#pragma once

#include "pool/process/launcher.h"
#include "pool/process/process.h"

int server_processes_new(Launcher *launcher, Server *server, ServerProcesses **all);

/* Call after creation, and whenever the server's settings have changed. */
void server_processes_configure(ServerProcesses *all);

/* Call only when no process is left. */
void server_processes_free(ServerProcesses **all);

/* Calls the `ended` callback of each process that is not already stopping. */
void server_processes_stop(ServerProcesses *all, const CloseReason *reason);

/* Replaces the spares, and forgets how earlier starts have gone. */
void server_processes_renew(ServerProcesses *all);

/* Returns the process after `p`, or with NULL the first. */
Process *server_processes_next(const ServerProcesses *all, const Process *p);

bool server_processes_is_empty(const ServerProcesses *all);
const Slots *server_processes_slots(const ServerProcesses *all);
unsigned server_processes_count_spares(const ServerProcesses *all);
size_t server_processes_count_unwritten(const ServerProcesses *all);
void server_processes_list_keepers(const ServerProcesses *all, json_object *pids);

/* While this is true, whoever needs a new process gets the latest failure instead. */
bool server_processes_is_backing_off(const ServerProcesses *all);

/* Returns true if the latest starts have failed, however long ago. */
bool server_processes_cannot_start(const ServerProcesses *all);
/* See start_history_keeps_crashing(). */
bool server_processes_keep_crashing(const ServerProcesses *all);
/* Returns true if a start is queued only for lack of a slot or of memory. */
bool server_processes_wait_for_room(const ServerProcesses *all);
/* Returns true if any process has answered, or waits as a spare. */
bool server_processes_has_running(const ServerProcesses *all);

/* Returns the latest start failure, worded for a client. */
const char *server_processes_failure(const ServerProcesses *all);
