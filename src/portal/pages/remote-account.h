/* A person connects their own account at a remote server. Here the portal is the OAuth client. */
#pragma once

#include "portal/http/visit.h"

void remote_account_begin(Visit *v);
void remote_account_finish(Visit *v);

/* The portal's own client metadata document. */
void remote_account_describe_client(Visit *v);
