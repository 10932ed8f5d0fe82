/* The pages on which people decide about calls that wait. Telemetry says who may see and decide. */
#pragma once

#include "portal/http/request.h"

void approvals_show(PortalRequest *req);
void approval_show(PortalRequest *req);
void approval_decide(PortalRequest *req);
