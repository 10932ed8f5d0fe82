/* Where each line that a server writes goes. */
#pragma once

#include "pool/backend.h"

/* For ProcessOps. */
void outbound_on_line(void *backend, LineKind kind, LineReader *line);
