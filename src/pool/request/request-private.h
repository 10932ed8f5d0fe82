#pragma once

#include "lib/era/retry.h"
#include "pool/request/admission-rules.h"
#include "pool/service/personal.h"
#include "pool/service/pool-session.h"

/* An exchange, from when it is complete until it has been refused or handed on. */
typedef struct Request {
    Pool *pool;
    Exchange *exchange;
    const LinkOpen *open;
    Arrival arrival;
    Service *service; /* this and the next are NULL if there is none of that name */
    Server *server;

    /* What admission finds. */
    Account *account;
    Credentials credentials;
    RequestState *state; /* of a stateless retry on a modern server */
    Call *parked;        /* of one on an old server */
    PoolSession *session;
    bool is_new;            /* the session */
    Translator *translator; /* for its calls */
    int error;              /* for REFUSED_ERRNO */
    usec_t wait;            /* for REFUSED_TOO_FAST */
} Request;

/* message-fate.c: what becomes of one of its requests. */

typedef enum Fate {
    FATE_FORWARD,
    FATE_RETRY,
    FATE_OWN_ANSWER,
    FATE_REMEMBERED,
    FATE_CLOSED,
    FATE_STAND_IN,   /* it concerns the credentials that its sender has to give */
    FATE_STATE_LOST, /* it is not run, since its sender knew of no loss */
} Fate;

/* Whether the session's next tool call gets word of a loss. It holds for all of one POST. */
bool request_must_tell_of_loss(const Request *r);

/* It may point `request` at a copy with the server's own name for its tool, and set `copy` to that.
 */
Fate request_fate(const Request *r, Message *request, Envelope **copy, bool tells_of_loss);

/* The renaming alone. Says whether the caller may use the name that it has given. */
bool request_use_own_name(const Request *r, Message *request, Envelope **copy);

/* admission.c: the one way in. If it is admitted, it has all that it needs to be served. */
Verdict request_admit(Request *r);

/* refusal.c: ends the exchange, and logs and counts that. */
void request_refuse(const Request *r, Verdict verdict);

/* cached-list.c: serves an admitted LINK_CACHED_LIST. */
void serve_cached_list(const Request *r);

/* post.c: serves an admitted POST. */
void request_take_messages(const Request *r);
