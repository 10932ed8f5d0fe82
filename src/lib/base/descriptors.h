/*
 * Descriptor passing (SCM_RIGHTS) on Unix sockets. Return values are those of sendmsg() and
 * recvmsg().
 */
#pragma once

#include "lib/base/slice.h"

#define DESCRIPTORS_MAX 2

ssize_t descriptors_send(int socket, Slice bytes, const int *fds, size_t n_fds);

/* Stores the descriptors that came with the message in `fds`, and leaves the rest unchanged. */
ssize_t descriptors_receive(int socket, void *bytes, size_t size, int flags, int *fds,
                            size_t n_fds);
