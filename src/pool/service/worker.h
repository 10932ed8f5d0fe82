/* A server process that speaks MCP: joins a Process to a Translator. */
#pragma once

#include "lib/era/translator.h"
#include "pool/service/service.h"

typedef struct WorkerOps {
    /* The owner must call translator_fail(), and free the worker. */
    void (*lost)(void *owner, Worker *w, const CloseReason *reason);
    /* The rest are optional. */
    void (*works)(void *owner, Worker *w);
    void (*sent)(void *owner, Worker *w, const Call *call);
    /* The worker takes no new calls, and its number of calls may have changed. */
    void (*finishing)(void *owner, Worker *w);

    void (*list_received)(void *owner, Worker *w, const ListResult *list);
    void (*lists_changed)(void *owner, unsigned lists);
    /* The server has refused a handshake, or its credentials. */
    void (*refused)(void *owner, Worker *w);
} WorkerOps;

/*
 * The worker takes the new calls of `g`, which must be a group of `u`. See process_new() for the
 * errors. A trial never takes a spare.
 */
int worker_new(Service *service, Upstream *u, Group *g, const Tenant *tenant, const WorkerOps *ops,
               void *owner, Worker **worker);

/* Stops the process. Call only after the worker's calls have ended. */
void worker_free(Worker **worker);

Translator *worker_translator(const Worker *w);
Process *worker_process(const Worker *w);

/* Returns NULL if the process belongs to no worker. */
Worker *worker_of_process(const Process *p);
