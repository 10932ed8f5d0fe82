/*
 * Decides when a queued process may start, and which idle one makes room for it.
 *
 * A process holds a slot of its server and one of the pool from its launch until its tree is gone,
 * so the caps hold at every moment. A start waits for as long as room is on its way, and is refused
 * when none is. Spares get only what room and what slots for starts nobody else wants.
 */
#pragma once

#include "pool/core/slots.h"

typedef struct Launcher Launcher;

/* Takes the path of mcp-relay-keeper, also on failure. */
int launcher_new(char *keeper_path, Launcher **launcher);
void launcher_free(Launcher **launcher);

/* Processes beyond a lowered cap stay until they are idle and their room is needed. */
void launcher_set_limits(Launcher *l, unsigned max_processes, unsigned max_starts);

const Slots *launcher_slots(const Launcher *l);

/* To be called on SIGCHLD. The caller is a subreaper, and has no children but the launcher's
 * and its guests. */
void launcher_reap(Launcher *l);
/* A child that is no keeper, and yet no orphan. It is reaped like them. */
int launcher_track_child(Launcher *l, pid_t pid);
/* For a start that has waited for something that the launcher does not see. */
void launcher_wake(Launcher *l);
