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

/* For the hub, which chooses the id. Ends any session that the caller has under that id. */
int pool_session_new_with_id(Service *service, Slice id, const Caller *caller, Account *account,
                             PoolSession **session);

/* What a stateless request carries instead of a handshake. */
typedef struct StatelessStart {
    const Message *message; /* NULL for a legacy client */
    Slice param_headers;
    const Credentials *credentials;
    const Translator *issuer; /* the process that issued its requestState, or NULL */
    bool takes_any_profile;   /* see LINK_ANY_PROFILE */
} StatelessStart;

/* The session ends by itself as soon as it is touched while it has no call. */
int pool_session_new_stateless(Service *service, const Caller *caller, Account *account,
                               const StatelessStart *start, PoolSession **session);

/* Ends the session's calls, and then the session. */
void pool_session_end(PoolSession *s, const CloseReason *reason);

/* Serials count up from 1 through the pool's life. */
uint64_t pool_session_serial(const PoolSession *s);

Service *pool_session_service(const PoolSession *s);
Server *pool_session_server(const PoolSession *s);
Session *pool_session_http(const PoolSession *s);
Client *pool_session_client(const PoolSession *s);

/* Returns the translator of the process that takes the session's new calls, or NULL. */
Translator *pool_session_translator(const PoolSession *s);
pid_t pool_session_pid(const PoolSession *s);
/* Adds the "tool" of its longest running tool call and its "toolSeconds", unless `out` has one. */
void pool_session_describe_work(const PoolSession *s, json_object *out);

bool pool_session_is_listen(const PoolSession *s);

/* Starts a process for the session unless it has one. See process_new() for the errors. */
int pool_session_start_process(PoolSession *s);

/* Returns true if the translator's process was started with these credentials. */
bool translator_has_credentials(const Translator *t, const Credentials *credentials);

/* Returns true if the session's placement matches these credentials and the server's scope. */
bool pool_session_is_placed_for(const PoolSession *s, const Credentials *credentials);

/*
 * Moves the session to the placement for these credentials. Calls on a process of its own may
 * finish first. `cause` must be a string constant.
 */
int pool_session_move(PoolSession *s, const Credentials *credentials, const char *cause);

/*
 * Call before each request. Takes the session off a process that runs an outdated package, and
 * moves it to its user's single process if their layer holds files.
 */
int pool_session_update_placement(PoolSession *s);

/* Returns true if the client's backlog has kept growing although the server is paused. */
bool pool_session_is_far_behind(const PoolSession *s);

/* As session_resume(). Also sends the server's requests that have waited for a stream. */
void pool_session_resume(PoolSession *s, Exchange *x, const EventCursor *cursor);

/* Returns true if the user's credentials for the server are missing or refused. */
bool pool_session_lacks_credentials(const PoolSession *s);
