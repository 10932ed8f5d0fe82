#pragma once

#include "pool/service/pool-session.h"

/* As pool_session_end(). A user's own process goes too, unless it is well and has other sessions.
 */
void pool_session_kill(PoolSession *s, const CloseReason *reason);
/* With `only_unused`, those that no session has. */
void service_stop_processes_of(Service *service, Slice user, bool only_unused,
                               const CloseReason *reason);
