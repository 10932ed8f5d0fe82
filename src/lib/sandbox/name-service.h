/*
 * The resolver files in /etc of a sandbox with an egress. They send every name except the sandbox's
 * own to the egress, unchanged. The egress applies the host's own files and search domains, and so
 * knows which name each address was resolved from.
 */
#pragma once

/* The file names below /etc. NULL-terminated. */
extern char *const name_service_files[];

int name_service_write_files(const char *scratch);
