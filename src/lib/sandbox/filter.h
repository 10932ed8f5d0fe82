/*
 * Takes from a process, and from all that it starts, the system calls that a pool needs to build a
 * sandbox, and those that reach past one.
 */
#pragma once

#include <stdbool.h>

int filter_apply(bool is_in_sandbox);

/* Closes abstract sockets that were made outside, if the kernel can: Linux 6.12 and later. */
int filter_close_abstract_sockets(void);

/* From now on this process can only move bytes between the descriptors that it has or is sent. */
int filter_allow_only_transfers(void);
