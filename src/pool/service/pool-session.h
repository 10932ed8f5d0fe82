/*
 * A session in a pool. It joins the Session, which is the client's side of HTTP, to the Client,
 * which is what the server knows of it, and is charged to its user's account.
 */
#pragma once

#include "lib/era/translator.h"
#include "lib/session/delivery.h"
#include "pool/core/access.h"
#include "pool/service/service.h"

int pool_session_new(Service *service, Transport transport, const Caller *caller, Account *account,
                     PoolSession **session);

/* For the hub. One that the caller has under that id ends. */
int pool_session_new_with_id(Service *service, Slice id, const Caller *caller, Account *account,
                             PoolSession **session);

/* What a stateless request says in the place of a handshake. */
typedef struct StatelessStart {
    const Message *message; /* NULL from a client of an earlier revision */
    Slice param_headers;
    const Credentials *credentials;
    const Translator *issuer; /* of its requestState, or NULL */
} StatelessStart;

/* It ends by itself once it is touched with no call. */
int pool_session_new_stateless(Service *service, const Caller *caller, Account *account,
                               const StatelessStart *start, PoolSession **session);

/* Ends its calls, and the session with them. */
void pool_session_end(PoolSession *s, const CloseReason *reason);

/* Counts up through the pool's life, from 1. */
uint64_t pool_session_serial(const PoolSession *s);

Service *pool_session_service(const PoolSession *s);
Server *pool_session_server(const PoolSession *s);
Session *pool_session_http(const PoolSession *s);
Client *pool_session_client(const PoolSession *s);

/* That of the process which takes its new calls, or NULL. */
Translator *pool_session_translator(const PoolSession *s);
pid_t pool_session_pid(const PoolSession *s);

bool pool_session_is_listen(const PoolSession *s);

/* Makes sure that there is such a process. See process_new(). */
int pool_session_start_process(PoolSession *s);

/* Whether the process has been started with these credentials. */
bool translator_has_credentials(const Translator *t, const Credentials *credentials);

/* Whether it is with the process that these credentials and the server's scope call for. */
bool pool_session_is_placed_for(const PoolSession *s, const Credentials *credentials);

/* Moves it there. Calls on a process of its own may finish first. `cause` must be a constant. */
int pool_session_move(PoolSession *s, const Credentials *credentials, const char *cause);

/* Before each request: gets it off a process of an earlier package, and moves it to its user's one
 * process if their layer holds files. */
int pool_session_follow_files(PoolSession *s);

/* Whether pausing the server has not been enough to bound what waits for the client. */
bool pool_session_is_far_behind(const PoolSession *s);

/* As session_resume(). The server's requests that have waited for a stream are sent. */
void pool_session_resume(PoolSession *s, Exchange *x, const EventCursor *cursor);

/* Whether its user has yet to give the credentials that its server needs. */
bool pool_session_lacks_credentials(const PoolSession *s);
