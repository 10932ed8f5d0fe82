#include "egress/lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <resolv.h>
#include <stdio.h>

#define THREADS_MAX 32
#define QUEUED_MAX 1024
#define STACK_SIZE (512 * KIB)
#define MESSAGE_SIZE_MAX (16 * KIB)

typedef struct Lookup {
    List node, waiters;
    char name[HOST_NAME_SIZE];
    uint16_t type;
    int finished_writer;
    pthread_t thread;
    LookupResult result;
    uint8_t *message;
} Lookup;

static void find_addresses(Lookup *l) {
    LookupResult *result = &l->result;
    struct addrinfo *found;
    int error = getaddrinfo(l->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);

    if (error != 0) {
        result->code = error == EAI_NONAME   ? ns_r_nxdomain
                       : error == EAI_NODATA ? ns_r_noerror
                                             : ns_r_servfail;
        return;
    }
    for (const struct addrinfo *a = found; a && result->n_addresses < LOOKUP_ADDRESSES_MAX;
         a = a->ai_next)
        result->addresses[result->n_addresses++] = ip_endpoint_of(a->ai_addr).address;
    freeaddrinfo(found);
}

static void find_records(Lookup *l) {
    int size = (l->message = malloc(MESSAGE_SIZE_MAX))
                   ? res_query(l->name, ns_c_in, l->type, l->message, MESSAGE_SIZE_MAX)
                   : 0;

    if (size > 0 && (size_t)size <= MESSAGE_SIZE_MAX)
        l->result.message = (Slice){(char *)l->message, (size_t)size};
    else
        l->result.code = size >= 0                   ? ns_r_servfail
                         : h_errno == HOST_NOT_FOUND ? ns_r_nxdomain
                         : h_errno == NO_DATA        ? ns_r_noerror
                                                     : ns_r_servfail;
}

static void *lookup_run(void *lookup) {
    Lookup *l = lookup;

    if (l->type == LOOKUP_ADDRESSES)
        find_addresses(l);
    else
        find_records(l);
    /* The write cannot find the pipe full: there are at most THREADS_MAX threads. */
    if (write(l->finished_writer, &lookup, sizeof lookup) < 0)
        abort();
    return NULL;
}

static int lookup_begin(Lookups *all, Lookup *l) {
    int r = -pthread_create(&l->thread, NULL, lookup_run, l);

    if (r == 0) {
        list_append(&all->running, &l->node);
        all->n_running++;
    }
    return r;
}

static void lookup_finish(Lookup *l) {
    list_remove(&l->node);
    for (LookupWaiter *waiter; (waiter = LIST_FIRST(&l->waiters, LookupWaiter, node));) {
        list_remove(&waiter->node);
        waiter->done(waiter, &l->result);
    }
    free(l->message);
    free(l);
}

static void begin_queued(Lookups *all) {
    LIST_FOREACH(Lookup, l, &all->queued, node) {
        if (all->n_running == THREADS_MAX)
            return;
        all->n_queued--;
        if (lookup_begin(all, l) < 0) {
            l->result.code = ns_r_servfail;
            lookup_finish(l);
        }
    }
}

static void on_finished(Task *task) {
    Lookups *all = CONTAINER_OF(task, Lookups, finished.task);

    for (void *lookup; read(all->finished.fd, &lookup, sizeof lookup) == sizeof lookup;) {
        pthread_join(((Lookup *)lookup)->thread, NULL);
        all->n_running--;
        lookup_finish(lookup);
    }
    begin_queued(all);
}

int lookups_init(Lookups *all) {
    pthread_attr_t attributes;
    int ends[2];

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
    list_init(&all->running);
    list_init(&all->queued);
    watch_init(&all->finished, on_finished);
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    all->finished_writer = ends[1];
    return watch_open(&all->finished, ends[0], EPOLLIN);
}

static Lookup *find(const List *list, const char *name, uint16_t type) {
    LIST_FOREACH(Lookup, l, list, node)
        if (l->type == type && strcmp(l->name, name) == 0)
            return l;
    return NULL;
}

int lookup_start(Lookups *all, const char *name, uint16_t type, LookupWaiter *waiter) {
    Lookup *l = find(&all->running, name, type) ?: find(&all->queued, name, type);

    if (!l) {
        if (all->n_queued == QUEUED_MAX)
            return -EBUSY;
        if (!(l = calloc(1, sizeof *l)))
            return -ENOMEM;
        l->type = type;
        l->finished_writer = all->finished_writer;
        snprintf(l->name, sizeof l->name, "%s", name);
        list_init(&l->node);
        list_init(&l->waiters);
        list_append(&all->queued, &l->node);
        all->n_queued++;
        task_run_next_turn(&all->finished.task);
    }
    list_append(&l->waiters, &waiter->node);
    return 0;
}
