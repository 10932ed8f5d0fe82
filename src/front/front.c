#include "front/front.h"

#include "base/daemon.h"
#include "front/connection.h"
#include "front/pool-link.h"
#include "front/serve.h"

/* A call that takes longer is answered as a stream, so that it can be kept alive. */
#define SLOW_CALL SECOND
#define DRAIN_TIME (10 * SECOND)

void front_continue_drain(Front *front) {
    if (front->draining)
        task_run_this_turn(&front->drain_step);
}

static void front_on_drain_step(Task *task) {
    Front *front = CONTAINER_OF(task, Front, drain_step);

    LIST_FOREACH(PoolLink, link, &front->pools, node)
        exchange_close_spare_streams(link);
    if (list_empty(&front->connections))
        loop_exit(0);
}

static void front_on_drain_deadline(Alarm *alarm) {
    Front *front = CONTAINER_OF(alarm, Front, drain_deadline);

    LIST_FOREACH(Connection, c, &front->connections, node)
        if (c->request)
            exchange_fail(c->request, FRONT_STOPPING);
    loop_exit(0);
}

/* New connections wait in the listening socket, which the next front will be given. */
static int front_on_stop(sd_event_source *source, const struct signalfd_siginfo *info,
                         void *userdata) {
    Front *front = userdata;

    if (front->draining) {
        front_on_drain_deadline(&front->drain_deadline);
        return 0;
    }
    front->draining = true;
    daemon_report_stopping();
    listener_free(&front->listener);
    alarm_set(&front->drain_deadline, DRAIN_TIME);

    LIST_FOREACH(Connection, c, &front->connections, node)
        connection_close_when_idle(c);
    front_continue_drain(front);
    return 0;
}

static void front_resume(Task *task) {
    List waiting;

    list_take_all(&waiting, &CONTAINER_OF(task, Front, resume)->waiting);
    for (Request *r; (r = LIST_FIRST(&waiting, Request, waiting_node));) {
        list_remove(&r->waiting_node);
        serve(r);
    }
}

static void front_clear(Front *front) {
    listener_free(&front->listener);
    LIST_FOREACH(Connection, c, &front->connections, node)
        connection_free(c);
    LIST_FOREACH(PoolLink, link, &front->pools, node)
        pool_link_free(link);
    task_cancel(&front->resume);
    task_cancel(&front->drain_step);
    timer_queue_clear(&front->slow_calls);
    timer_queue_clear(&front->keepalives);
    alarm_clear(&front->drain_deadline);
    response_release_scratch();
    loop_close();
}

int front_run(const FrontConfig *config, const char *pool_folder) {
    CLEANUP(front_clear)
    Front front = {
        .config = config,
        .terms = {config->max_message_size},
        .pool_folder = pool_folder,
    };
    usec_t slow = config->keepalive > 0 ? MIN(config->keepalive, SLOW_CALL) : SLOW_CALL;
    int r;

    list_init(&front.connections);
    list_init(&front.pools);
    list_init(&front.waiting);
    task_init(&front.resume, front_resume);
    task_init(&front.drain_step, front_on_drain_step);
    if (daemon_open(front_on_stop, &front) < 0)
        return EXIT_FAILURE;

    if ((r = timer_queue_init(&front.slow_calls, slow, response_on_silence)) < 0 ||
        (r = timer_queue_init(&front.keepalives, config->keepalive, response_on_silence)) < 0 ||
        (r = alarm_init(&front.drain_deadline, front_on_drain_deadline)) < 0)
        log_errno(r, "cannot set up the front");
    if (r < 0 || listener_new(connection_accept, &front, &front.listener) < 0)
        return EXIT_FAILURE;

    pool_link_discover(&front);
    return daemon_run();
}
