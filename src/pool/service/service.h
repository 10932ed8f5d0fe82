/* One running server: its sessions, its processes, and which session uses which process. */
#pragma once

#include "lib/era/upstream.h"
#include "lib/session/registry.h"
#include "pool/process/server-processes.h"
#include "pool/service/stage-ops.h"
#include "pool/store/list-cache.h"
#include "pool/store/pin-store.h"

typedef struct Broadcast Broadcast;
typedef struct PoolSession PoolSession;

/* All the services of a pool. */
typedef struct Services Services;

/* Returns NULL if out of memory. */
Services *services_new(Pool *pool, Launcher *launcher, SessionRegistry *sessions,
                       ListCache *list_cache, PinStore *pins, const StageOps *stages);
void services_free(Services **services);

/* Skips unlisted services. Returns NULL if there is none of that name. */
Service *services_find(Services *services, Slice name);

/* Returns the service after `service`, or with NULL the first. */
Service *services_next(const Services *services, const Service *service);

/* Returns the first session of any service with a serial greater than `serial`, or NULL. */
PoolSession *services_session_after(Services *services, uint64_t serial);

/* Restores the stored sessions. Call once, after the first configuration. */
void services_load_sessions(Services *services);

/* Frees the unlisted services that have no sessions or processes left. */
void services_collect(Services *services);

/* Both take ownership of the contents of `config`. */
int service_new(Services *services, ServerConfig *config, bool is_listed, Service **service);
int service_configure(Service *service, ServerConfig *config);

/* Loads the status and the host log that an earlier pool has stored. For a new, listed service. */
void service_restore_status(Service *service);
/* Hides the service from all new requests. */
void service_unlist(Service *service);

/*
 * Stops each process once it has no call in flight, and clears the start history and the cached
 * lists. Sessions that cannot be revived end then too. `cause` must be a string constant.
 */
void service_retire(Service *service, const char *cause);
/* The same after a change of how its processes are started. */
void service_retire_settings(Service *service);

/* Clears the start history and retries waiting starts, for a server that may now start. */
void service_reset_starts(Service *service);
/* Call after a reload that may have changed the values for sandbox.secrets. */
void service_renew_keys(Service *service);

/* As service_retire(), after a package switch. A process that is still starting keeps its calls. */
void service_retire_package(Service *service);
/* Retires only the processes that use this user's directories. */
void service_retire_person(Service *service, const Digest *person);

/* Stops the processes now, and leaves the sessions to the next pool. */
void service_stop(Service *service, const char *cause);

/* Call after `allow` has changed. Ends the calls and streams of users who are no longer allowed. */
void service_end_disallowed(Service *service);

/*
 * Announces a change of the lists in `for_all` to every client. If `old` is given, also announces
 * to each client the lists whose rules for it have changed.
 */
void service_notify_changed_policy(Service *service, const AccessConfig *old, unsigned for_all);

/* Adds an object for each process that serves clients, with the user that it is charged to. */
void service_describe_processes(const Service *service, Buffer *table, json_object *processes);

/* Has the user's clients ask for the tools again. */
void service_notify_switches(Service *service, Slice user);

Server *service_server(Service *service);
ServerProcesses *service_processes(const Service *service);
Upstream *service_upstream(const Service *service);
SessionSet *service_session_set(const Service *service);

/* Returns NULL unless the server has, or has ever had, the scope "broadcast". */
Broadcast *service_broadcast(const Service *service);

/* Returns the bytes that wait for its processes or its clients to read them. */
size_t service_count_unread(const Service *service);

/* `stateless` selects the stateless sessions, or else those with an id. */
unsigned service_count_sessions(const Service *service, bool stateless);
PoolSession *service_next_session(const Service *service, bool stateless,
                                  const PoolSession *session);

/*
 * Evicts the least recently used session that has no stream. With `own`, only this user's sessions
 * qualify. Otherwise the session must have no process of its own, and may also belong to a user who
 * has more sessions. Returns false if none qualifies.
 */
bool service_evict_session(Service *service, const Account *account, bool own);
