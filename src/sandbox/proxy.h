/*
 * An HTTP proxy that reaches only the hosts of a list. It is outside the sandbox, and is the only
 * way out of one that has a list. It blocks, so each connection gets a process.
 */
#pragma once

/* Returns when the connection is over. Refusals go to standard error too. */
void proxy_serve(int client, char *const *hosts);
