/*
 * Signals and inspects the descendants of this process, whatever process group or session they have
 * moved to. The caller must be a subreaper, so that orphans stay in its tree.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/clock.h"

/* Returns true to skip a direct child and all of its descendants. */
typedef bool (*ProcessTreeSkip)(pid_t child, const char *name, void *userdata);

/* Returns the number of processes found. It may have to read all of /proc, so use it sparingly. */
int process_tree_signal(int number, ProcessTreeSkip spare, void *userdata);

/*
 * Returns true if no thread of any descendant is running. After SIGSTOP, a thread still finishes
 * its current system call.
 */
bool process_tree_is_stopped(void);

/* Returns true if our descendants use more than `bytes` of memory. Shared pages count once. */
bool process_tree_exceeds(uint64_t bytes);

/* Returns about as many bytes as the end of `root` and its descendants would free. */
uint64_t process_tree_private_memory(pid_t root);

/* Returns how long the process's main thread has waited for a CPU, or 0 if that is not known. */
usec_t process_run_delay(pid_t pid);

/* Takes a snapshot of /proc, which can then be queried for several trees. */
int process_table_read(Buffer *table);

/* Returns the total RSS of the descendants of `root`, in bytes. Shared pages count for each. */
uint64_t process_table_memory_below(Buffer *table, pid_t root);

/* Returns a counter that stays the same while all descendants of `root` are idle. */
uint64_t process_table_activity_below(Buffer *table, pid_t root);
