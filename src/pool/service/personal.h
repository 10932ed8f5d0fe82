/* Servers that run with each user's own credentials, which come from the portal. */
#pragma once

#include "lib/session/delivery.h"
#include "pool/service/service.h"

/*
 * As user_credentials_update(). A process whose credentials are gone stops once its calls have
 * finished, and one whose token has been refreshed gets the new one.
 */
int service_take_credentials(Service *service, const CredentialsPart *part, json_object *people);

/*
 * Starts a trial, unless the user's credentials have a verdict. A transfer of all credentials
 * starts none by itself, since it does not tell the few new ones from a thousand old ones.
 */
void service_try_saved_credentials(Service *service, Slice user);

/*
 * Adds "isLacking", any "refusal" of the caller's credentials, and the "tools" that the caller may
 * use if those are cached.
 */
void service_describe_for(Service *service, const Caller *caller, bool with_descriptions,
                          json_object *out);

/* Returns the tools last listed for the caller, for jtext_take_token(); absent if none are known.
 */
Slice service_known_tools(Service *service, const Caller *caller);

/* Adds the state of the caller's "credentials", and any "toolNames" last listed with them. */
void service_explain_credentials(Service *service, const Caller *caller, json_object *out);
