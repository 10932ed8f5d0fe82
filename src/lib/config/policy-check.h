/* Finds mistakes in an access policy that would silently admit users or lock them out. */
#pragma once

#include "lib/config/access-config.h"
#include "lib/config/auth-config.h"
#include "lib/config/call-rules.h"
#include "lib/json/json-tree.h"

/* Warns of rules that can never apply, or that lift another rule's restriction. */
void policy_check_rules(Document *d, const ConfigMember *entry, Slice defaults,
                        const AccessConfig *access);

/* Warns of users and groups that no caller can match. `file` is from 'mcp-relay token'. */
void policy_check_users(Document *d, const AccessConfig *access, const AuthConfig *auth,
                        const Tokens *file);
/* The same for the `users`, `except` and `approvers` of rules. */
void policy_check_rule_users(Document *d, const CallRules *rules, const AuthConfig *auth,
                             const Tokens *file);

/*
 * Writes a line for each glob that matches none of the server's tools. If the list of names is not
 * `whole`, reports only globs that look like a misspelt name.
 */
void policy_check_tools(Buffer *lines, const AccessConfig *access, json_object *names, bool whole);
