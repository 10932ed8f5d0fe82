/* The structs and functions that the files of this directory share. */
#pragma once

#include "lib/backend/attribution.h"
#include "lib/backend/call.h"
#include "lib/backend/server-request.h"
#include "lib/base/fan-out.h"
#include "lib/base/table.h"

struct Client {
    const ClientOps *ops;
    void *owner;
    ClientInfo info;
    Group *group;
    List group_node, subscriber_node, notice_node;
    bool is_listening, is_counted_as_listener;
    List new_calls; /* calls with no backend yet */
    List calls;     /* attached calls, oldest first */
    List tasks;     /* of Call */
    size_t n_tasks;
    List server_tasks; /* of ServerTask */
    List requests;     /* of ServerRequest */
    size_t n_requests;
    uint64_t last_request;
    char user[];
};

struct Group {
    BackendContext *context;
    void *owner;
    Sharing sharing;
    bool is_stateless;
    Backend *backend;
    List clients;
    size_t n_clients;
    List subscribers;   /* the clients that have subscriptions */
    size_t n_listeners; /* the subscribers that have a stream open for updates */
    List resources;
    Table resources_by_uri, subscriptions;
    FanOut notices;
};

/* The set of users whose calls a backend has had: none, one, or several. */
typedef struct Users {
    char *only; /* the first user, or NULL; ignored if `several` */
    bool several;
} Users;

/* What attribution must remember of calls that have ended. */
typedef struct PastCalls {
    Users served;
    Users abandoned; /* users whose ended calls the server may still be running */
    usec_t abandoned_until, no_requests_until;
} PastCalls;

struct Backend {
    bool is_suspended; /* no call gets a slot; see call_needs_slot() */
    Group *group;
    const BackendOps *ops;
    void *owner, *userdata;
    bool has_worked, is_stateless;
    uint64_t last_id;
    Table ids;           /* of Call */
    List calls, listens; /* the same calls; CALL_TASK ones are in `calls` */
    size_t n_calls;      /* without tasks */
    size_t n_working;    /* the calls that keep the backend from being idle */
    List requests;       /* of ServerRequest */
    List server_tasks;
    Table server_tasks_by_id;
    size_t n_running;    /* the calls that count against maxCallsPerProcess */
    size_t waiting_size; /* bytes of requests that calls keep until they are written */
    PastCalls past;
};

struct Call {
    CallState state;
    CallInfo info;
    void *owner, *userdata;
    Backend *backend;
    TableEntry entry;
    List backend_node;
    Client *client;
    List client_node; /* among its calls, or its tasks */
    bool asks_for_task, is_work;
    bool has_servers_error; /* `bad_reply` is an error that named no request, as JSON */
    size_t waiting_size;
    Timer timer;
    KeptMessage *request;
    CallExtension *extension;
    char *bad_reply; /* why the reply is unusable */
    char *new_name;  /* see call_set_name() */
    char *retry;     /* holds the id and the progress token once a retry has taken the call over */
    char storage[];
};

extern const FanOutOps notice_ops;

/* Adds the `notice_node` of each client that an update of `uri` concerns to `recipients`. */
void group_gather_subscribers(Group *g, const char *uri, List *recipients);

void client_note_change(Client *client, bool urgent);

/* Frees the CALL_TASK call with that id, once its task has ended. */
void call_forget_task(Backend *b, uint64_t id);

/* The client of the task that the message says it belongs to, or NULL. */
Client *server_task_find_client(Backend *b, const Message *m);
bool server_task_is_named_by(const Message *m);
bool server_task_all_are_of(const Backend *b, const char *user);
void server_task_forget_all_of_client(Client *client);

void call_on_timeout(Timer *timer);
void server_request_on_timeout(Timer *timer);

/* To be called for each call that is written. */
void attribution_note_sent(const Call *call);

/* For a call that has ended for us, but that the server may still be running. */
void attribution_note_abandoned(const Call *call);
void attribution_note_left_running(Backend *b, const char *user);
