/*
 * Signals the descendants of this process, whatever group or session they have moved to. The
 * caller is a subreaper, so that none can leave the tree by losing its parent.
 */
#pragma once

#include "lib/base/buffer.h"

/* Says whether to leave a child of ours alone, together with all below it. */
typedef bool (*ProcessTreeSpare)(pid_t child, const char *name, void *userdata);

/* Returns how many processes it found. It reads all of /proc, so it is for rare occasions. */
int process_tree_signal(int number, ProcessTreeSpare spare, void *userdata);

/* Whether no thread of theirs runs. After SIGSTOP, each still finishes its system call. */
bool process_tree_is_stopped(void);

/* Whether our descendants have more than that in memory. A page that they share counts once. */
bool process_tree_exceeds(uint64_t bytes);

/* One look at /proc, to be asked about several trees. */
int process_table_read(Buffer *table);

/* The resident memory of all below that process, in bytes. Shared pages count for each. */
uint64_t process_table_memory_below(Buffer *table, pid_t root);

/* A number that stays the same for as long as all below that process only wait. */
uint64_t process_table_activity_below(Buffer *table, pid_t root);
