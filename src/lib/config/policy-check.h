/* Finds the slips in a policy that would let people in, or keep them out, in silence. */
#pragma once

#include "lib/config/access-config.h"
#include "lib/config/auth-config.h"
#include "lib/json/json-tree.h"

/* For rules that can never apply, or that lift another. */
void policy_check_rules(Document *d, const ConfigMember *entry, Slice defaults,
                        const AccessConfig *access);

/* For users and groups that nobody can log in as. `file` has the tokens of 'mcp-relay token'. */
void policy_check_users(Document *d, const AccessConfig *access, const AuthConfig *auth,
                        const Tokens *file);

/*
 * Writes a line for each glob that fits none of the server's tools. If the list is not `whole`,
 * only for one that comes near a name.
 */
void policy_check_tools(Buffer *lines, const AccessConfig *access, json_object *names, bool whole);
