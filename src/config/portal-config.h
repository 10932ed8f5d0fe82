/* The setting auth.portal. Only 'mcp-relay' reads it, since it may name secrets in relay.env. */
#pragma once

#include "base/json.h"
#include "config/document.h"

/*
 * Gives the start of the portal's plan: "tokenLifetime" in seconds, and perhaps "oidc", with its
 * "issuer", "clientId", "clientSecret", "scope", "groupsClaim", "caFile", "allow", "admins", and
 * "maxAge" in seconds. cli/portal-plan.c adds the rest.
 */
json_object *portal_config_read(Document *d, Slice value);
