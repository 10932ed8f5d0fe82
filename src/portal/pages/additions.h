/* The pages on which those in addServers add servers, and look after them. */
#pragma once

#include "portal/http/request.h"

void additions_show(PortalRequest *req);

/* These are about the server that the query names. */
void addition_show(PortalRequest *req);
void addition_change(PortalRequest *req);

/* Waits for the task that the query names, and then leads to its outcome. */
void addition_progress_show(PortalRequest *req);
