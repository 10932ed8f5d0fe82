/*
 * Approvals, which mcp-relay-telemetry stores and decides on. No server can reach it.
 *
 * An approval is for one "key": a digest of the caller, the server, the tool, the arguments, and
 * who must agree. It has "needs", one for each rule that asks. Each has the rule's "approvers", or
 * none for a confirmation; perhaps a "reason"; and once it is met, "by" whom.
 *
 * A pool sends the command "await" on the socket for records, with a list of "calls". Each has a
 * "serial" and the "key", and then one of these:
 *
 *   "id"     of the approval that it waits for; with "answer" if the client has been asked, which
 *            is "accept" or "decline"
 *   "call"   to find or make one: "user", "server", "tool", "arguments", "app", "address", "needs"
 *
 * The reply's "calls" have the "serial", the "id", and a "state":
 *
 *   waiting   With "lacksConfirmation" if the client could help.
 *   approved  "by" somebody. That has used the approval up, so no other call gets this answer.
 *   denied    "by" somebody.
 *   gone      Another call has used it, or it has expired.
 *   refused   None can be made, and "why".
 *
 * mcp-relay and the portal send these on the control sockets. The portal adds the "user" and the
 * "claims" of who is signed in; mcp-relay, who may decide anything, only a "user".
 *
 *   approvals  Lists those that wait, or the one with an "id". While a reply has "next", the client
 *              asks again with that as "after". With "removed", deletes those of the "user".
 *              With "onlyCount", returns the "count" of all that wait.
 *   decide     Takes an "id" and "approves". Returns the "state", and if it has "changed".
 */
#pragma once

#include "lib/base/clock.h"

#define APPROVAL_ID_SIZE 16
#define APPROVAL_ARGUMENTS_MAX (256 * KIB)
#define APPROVALS_PER_USER 20

/* How long a request waits for a decision, and how long a decision then holds. */
#define APPROVAL_REQUEST_SECONDS DAY_SECONDS
#define APPROVAL_DECISION_SECONDS HOUR_SECONDS

/* In `approvers`: the caller. */
#define APPROVER_SELF "self"
