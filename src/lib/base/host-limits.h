/* What the host, and the cgroups that this process is in, leave for it and its children. */
#pragma once

#include <stdint.h>

/* In bytes. Both are UINT64_MAX if nothing can be read. */
typedef struct HostMemory {
    uint64_t total;
    uint64_t available; /* includes the page cache, which the kernel gives up first */
} HostMemory;

HostMemory host_memory_read(void);

/* Returns the lowest of the limits on processes and threads. */
uint64_t host_tasks_max(void);
uint64_t host_descriptors_max(void);
unsigned host_count_cpus(void);
