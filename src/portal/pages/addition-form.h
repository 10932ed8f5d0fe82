/* The form for a new server, which has a field for each of its inputs. */
#pragma once

#include "portal/http/request.h"

void addition_form_show(PortalRequest *req);
void addition_form_take(PortalRequest *req);

/* Shows the form of a task that has failed, with what was typed and the cause. */
void addition_form_return(PortalRequest *req, const char *task, const char *failure);
