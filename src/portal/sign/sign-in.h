/* The pages for signing in and out, for an invitation, and for a person's password. */
#pragma once

#include "portal/http/visit.h"

/* For any page that needs a person. Afterwards the browser comes back to it. */
void sign_in_ask(Visit *v);

void sign_in_show(Visit *v);
void sign_in_take(Visit *v);
void sign_in_at_provider(Visit *v);
void sign_out_show(Visit *v);
void sign_out_take(Visit *v);

void invitation_show(Visit *v);
void invitation_take(Visit *v);

void password_show(Visit *v);
void password_take(Visit *v);
