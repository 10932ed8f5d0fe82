/*
 * The files in /etc by which a sandbox with an egress finds addresses. They send each name but its
 * own to the egress, as it was written. That applies the host's own files and search domains, and
 * so knows by which name an address was found.
 */
#pragma once

/* Their names below /etc. The list ends with NULL. */
extern char *const name_service_files[];

int name_service_write_files(const char *scratch);
