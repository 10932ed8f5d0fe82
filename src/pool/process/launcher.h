/*
 * Decides when a queued process may start, and which idle process is evicted to make room.
 *
 * A process holds one slot of its server and one of the pool from its launch until its process tree
 * is gone, so the limits hold at every moment. A start waits as long as a slot is about to become
 * free, and is refused otherwise. Spares get only the process slots and start slots that nobody
 * else wants.
 */
#pragma once

#include "lib/base/host-limits.h"
#include "pool/core/slots.h"

typedef struct Launcher Launcher;

/* Takes ownership of `keeper_path`, the path of mcp-relay-keeper, even on failure. */
int launcher_new(char *keeper_path, Launcher **launcher);
void launcher_free(Launcher **launcher);

/*
 * A `max_processes` of 0 follows from what the host has. Processes beyond a lowered limit stay
 * until they are idle and their slots are needed.
 */
void launcher_set_limits(Launcher *l, unsigned max_processes, unsigned max_starts,
                         size_t n_servers);

/* Returns a reading that is at most a moment old. */
const HostMemory *launcher_memory(Launcher *l);

const Slots *launcher_slots(const Launcher *l);

/*
 * Call on SIGCHLD. The calling process must be a subreaper, with no children except keepers and
 * those passed to launcher_track_child().
 */
void launcher_reap(Launcher *l);
/* Registers a child that is not a keeper, so that it is reaped but not killed as an orphan. */
int launcher_track_child(Launcher *l, pid_t pid);
/* Rechecks the queue, for starts that wait on something that the launcher does not watch. */
void launcher_wake(Launcher *l);
