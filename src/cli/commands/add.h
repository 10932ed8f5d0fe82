/* mcp-relay add, for the command itself and for the portal's additions. */
#pragma once

#include "cli/common/arguments.h"

typedef struct AddOptions {
    const char *pool;
    char **env;
    /* For the portal. The entry is then confined, only for that user, and takes values as they are.
     */
    const char *added_by;
    char **personal; /* the variables or headers that each person gives */
} AddOptions;

/* The operands are the name and the reference. Both log their failures. */
bool add_server(const Arguments *arguments, const AddOptions *options, json_object *out);
/* Replies to the portal's "inputs"; see lib/contract/addition.h. */
bool add_describe_inputs(const Arguments *arguments, const char *reference, json_object *out);
