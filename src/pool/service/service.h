/* One server at work: its sessions, its processes, and which of the first use which of the second.
 */
#pragma once

#include "lib/era/upstream.h"
#include "lib/session/registry.h"
#include "pool/process/server-processes.h"
#include "pool/service/stage-ops.h"
#include "pool/store/list-cache.h"
#include "pool/store/pin-store.h"

typedef struct Broadcast Broadcast;
typedef struct PoolSession PoolSession;

/* All of a pool's. */
typedef struct Services Services;

/* NULL without memory. */
Services *services_new(Pool *pool, Launcher *launcher, SessionRegistry *sessions,
                       ListCache *list_cache, PinStore *pins, const StageOps *stages);
void services_free(Services **services);

/* Not one that is unlisted. */
Service *services_find(const Services *services, Slice name);

/* The one after `service`, or with NULL the first. */
Service *services_next(const Services *services, const Service *service);

/* The first session of any service that is newer than the one with that serial, or NULL. */
PoolSession *services_session_after(Services *services, uint64_t serial);

/* Brings the stored sessions back. To be called once, after the first configuration. */
void services_load_sessions(Services *services);

/* Frees those that are unlisted, once nothing of them is left. */
void services_collect(Services *services);

/* These two take what `config` holds. */
int service_new(Services *services, ServerConfig *config, Service **service);
int service_configure(Service *service, ServerConfig *config);

/* For one that is new, and listed: takes up what an earlier pool has seen of it. */
void service_restore_status(Service *service);
/* No request finds it from now on. */
void service_unlist(Service *service);

/*
 * Has each process stop once it has no call in flight, and forgets how earlier starts have gone and
 * what they have answered. The sessions that cannot be revived end then too. `cause` must be a
 * constant.
 */
void service_retire(Service *service, const char *cause);

/* The end of that, for a server that can start only now. */
void service_try_afresh(Service *service);
/* After a reload that may have changed the values for sandbox.secrets. */
void service_renew_keys(Service *service);

/* The same after a switch of its package. A process that is still starting gets its calls. */
void service_retire_package(Service *service);
/* Only the processes that have that person's folders. */
void service_retire_person(Service *service, const Digest *person);

/* Stops its processes now, and leaves its sessions to the next pool. */
void service_stop(Service *service, const char *cause);

/* After a change of `allow`: ends what is open for those who are no longer welcome. */
void service_expel(Service *service);

/* Tells everyone of these lists, and each of those on which `old`, if given, had other rules for
 * them. */
void service_tell_of_changed_policy(Service *service, const AccessConfig *old, unsigned for_all);

/* Adds an object for each process that serves clients, with whom it is charged to. */
void service_describe_processes(const Service *service, json_object *processes);

Server *service_server(Service *service);
ServerProcesses *service_processes(const Service *service);
Upstream *service_upstream(const Service *service);
SessionSet *service_session_set(const Service *service);

/* NULL unless it has, or ever had, that scope. */
Broadcast *service_broadcast(const Service *service);

/* The bytes that wait for its processes or its clients to read them. */
size_t service_count_unread(const Service *service);

/* Each of these is for either the sessions with an id, or the stateless ones. */
unsigned service_count_sessions(const Service *service, bool stateless);
PoolSession *service_next_session(const Service *service, bool stateless,
                                  const PoolSession *session);

/*
 * Ends the least recently used session that has no stream. With `own` it is this user's. Otherwise
 * it has no process of its own, and may also be that of a user who has more. False if there is
 * none.
 */
bool service_forget_session(Service *service, const Account *account, bool own);
