/* For administrators: the page of the person that the query names, and its forms. */
#pragma once

#include "portal/http/request.h"

void admin_person_show(PortalRequest *req);
void admin_person_change(PortalRequest *req);
void admin_person_invite(PortalRequest *req);
void admin_person_revoke(PortalRequest *req);
void admin_person_suspend(PortalRequest *req); /* or resume */
void admin_person_remove(PortalRequest *req);
