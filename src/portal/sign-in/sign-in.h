/* The pages for signing in and out, for an invitation, and for a person's password. */
#pragma once

#include "portal/http/request.h"

/* Asks for a sign-in on a page that requires one. Afterwards the browser returns to that page. */
void sign_in_ask(PortalRequest *req);

void sign_in_show(PortalRequest *req);
void sign_in_take(PortalRequest *req);
void sign_in_at_provider(PortalRequest *req);
void sign_out_show(PortalRequest *req);
void sign_out_take(PortalRequest *req);

void invitation_show(PortalRequest *req);
void invitation_take(PortalRequest *req);

void password_show(PortalRequest *req);
void password_take(PortalRequest *req);
