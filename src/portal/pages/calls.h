/*
 * The pages of the call record. People see their own calls whole. Administrators see that others
 * have called; only auditors see what they sent and got, and that is logged.
 */
#pragma once

#include "portal/http/request.h"

void calls_show(PortalRequest *req);
void call_show(PortalRequest *req);
