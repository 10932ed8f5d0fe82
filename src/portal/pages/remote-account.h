/* A person connects their own account at a remote server. Here the portal is the OAuth client. */
#pragma once

#include "portal/http/request.h"

void remote_account_begin(PortalRequest *req);
void remote_account_finish(PortalRequest *req);

/* The portal's own client metadata document. */
void remote_account_describe_client(PortalRequest *req);
