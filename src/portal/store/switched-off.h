/* The servers and tools that people have switched off for themselves. */
#pragma once

#include "lib/json/json-tree.h"

/* In place of a tool. */
#define WHOLE_SERVER ""

/* Returns an object for each server, whose keys are the server's own names of the tools. */
json_object *switched_off_list(const char *owner);

/*
 * `wanted` has an object for each server, with true for each tool to switch off, and false for each
 * to switch on. Returns why nothing has been changed, as a sentence; or NULL.
 */
const char *switched_off_change(const char *owner, json_object *wanted);

/* Returns them in the format of lib/auth/switches.h. */
const char *switched_off_claims(const char *owner);
