/* An approver's side of lib/contract/approval.h: who sees which, and who may decide. */
#pragma once

#include "telemetry/store.h"

/* A request that has "claims" is the portal's. Any other may see and decide everything. */
extern const StoreQuestion approvals_question, decide_question;
