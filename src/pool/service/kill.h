/* Ends sessions and stops processes at an administrator's request. */
#pragma once

#include "pool/service/pool-session.h"

/*
 * As pool_session_end(). Under the scope "user", also stops the process, unless it has other
 * sessions and is neither silent nor busy with this session's calls.
 */
void pool_session_kill(PoolSession *s, const CloseReason *reason);
/* Stops the user's processes; with `only_unused`, only those that have no session. */
void service_stop_processes_of(Service *service, Slice user, bool only_unused,
                               const CloseReason *reason);

/* Stops the process with that pid, unless a session uses it. Returns true if it has. */
bool service_stop_process(Service *service, pid_t pid);
