/* Keeps the nodes that share a database in step. Each function does nothing under SQLite. */
#pragma once

#include <stdint.h>

/* Once, before any job. */
void nodes_init(void);

/* Says that this node's front has all changes up to that one. */
void nodes_note_published(int64_t serial);

/* Gives the others a moment to have that change too, since a new token may be used on any of them.
 */
void nodes_await(int64_t serial);

/* Returns when there is a later change than that. Meanwhile this node counts as up. */
void nodes_watch(int64_t serial);

/* The number of the latest change. */
int64_t nodes_last_change(void);
