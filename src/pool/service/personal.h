/* A server that runs with each person's own credentials, from the portal. */
#pragma once

#include "lib/session/delivery.h"
#include "pool/service/service.h"

/*
 * As user_credentials_update(). A process whose credentials are gone stops once its calls have
 * finished, and one whose token has been refreshed gets the new one.
 */
int service_take_credentials(Service *service, json_object *people, bool is_all);

/* Adds "isLacking", any "refusal" of the caller's credentials, and if they are known, the "tools"
 * that the caller may use.
 */
void service_describe_for(Service *service, const Caller *caller, json_object *out);

/* Adds the "credentials" as a word, and the "toolNames" that it last listed with them, if any. */
void service_explain_credentials(Service *service, const Caller *caller, json_object *out);
