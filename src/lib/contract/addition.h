/*
 * Servers that people add in the portal. The portal cannot touch the configuration, and is not
 * trusted with it. It sends these control commands to 'mcp-relay additions', which runs as the
 * administrator, takes nothing but references and plain values, and derives each entry itself.
 *
 * Each request has the "user" and the "claims" of who is signed in. A reply may have "messages",
 * the lines that its work has logged.
 *
 *   search   Takes "words", and returns "servers" as 'mcp-relay search' does.
 *   inputs   For a "reference": its "description", if it "isRemote", and its "inputs". Each has a
 *            "name", and may have a "description", "default", "choices", "isRequired", "isSecret".
 *   begin    Starts an "action" on the "server", and returns the id of that "task".
 *     add        From a "reference", with "values" (NAME=VALUE), "args", and "personal": the names
 *                of variables or headers that each person gives. Only the user may use it at first.
 *     publish    Sets "allow".
 *     update, rollback, remove
 *   task     Returns that task's "action" and "server"; and that it is "pending", or else whether
 *            it "hasSucceeded", and its "result" as the command of that name would print it.
 *   tasks    The user's "tasks" that are pending, each with the time at which it "began".
 */
#pragma once

#define ADDITIONS_NAME ".additions"

/* Each added server has a pool file of its own, whose name begins with this. */
#define ADDED_POOL_PREFIX "added-"

#define ADDED_NAME_MAX 32
#define ADDED_SERVERS_MAX 100
