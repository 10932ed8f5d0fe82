/*
 * Speaks for a server that cannot start, since its user has yet to give their credentials. It seems
 * to have one tool, which says where to give them.
 */
#pragma once

#include "pool/service/pool-session.h"

/* A session keeps its capabilities, so it is offered all that the real server may have. */
#define SETUP_CAPABILITIES \
    JSON_LITERAL({"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"listChanged":true}})

/* Whether it is a call of that tool. A client may still make one once the credentials are there. */
bool setup_server_is_called(const Server *server, const Message *request);

/* For that, or any request while the credentials are lacking. Gives the cause if it is a refusal.
 */
const char *setup_server_write_reply(Buffer *out, PoolSession *s, const Message *request);
