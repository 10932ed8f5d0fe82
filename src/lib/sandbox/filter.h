/* Restricts a process's system calls, with seccomp and Landlock. */
#pragma once

#include <stdbool.h>

/*
 * Denies this process and its descendants the system calls that a pool needs to build a sandbox,
 * and those that could escape one.
 */
int filter_apply(bool is_in_sandbox);

/* Blocks abstract Unix sockets created outside, if the kernel can (Linux 6.12 and later). */
int filter_close_abstract_sockets(void);

/* From now on this process can only move bytes between descriptors that it has or receives. */
int filter_allow_only_transfers(void);
