/* Keeps the nodes that share a database in sync. It has no effect with SQLite. */
#pragma once

#include <stdint.h>

/* Call once, before any job starts. */
void nodes_init(void);

/* Records that this node's front has all changes up to `serial`. */
void nodes_note_published(int64_t serial);

/* Waits briefly for the other nodes to reach `serial`, as a new token may be used on any node. */
void nodes_await(int64_t serial);

/* Blocks until there is a change after `serial`. Meanwhile it keeps this node marked as up. */
void nodes_watch(int64_t serial);

/* Returns the serial of the latest change. */
int64_t nodes_last_change(void);
