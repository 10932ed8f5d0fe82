/* Descriptors that go with a message on a Unix socket. These return as sendmsg() and recvmsg() do.
 */
#pragma once

#include "lib/base/slice.h"

#define DESCRIPTORS_MAX 2

ssize_t descriptors_send(int socket, Slice bytes, const int *fds, size_t n_fds);

/* Fills in as many of `fds` as the message has. */
ssize_t descriptors_receive(int socket, void *bytes, size_t size, int flags, int *fds,
                            size_t n_fds);
