#include "base/loop.h"

#include <errno.h>
#include <signal.h>

#define EVENTS_PER_TURN 256

static struct {
    sd_event *event;
    sd_event_source *io, *again;
    int epoll_fd;
    bool in_turn;
    List next_turn, this_turn;
} loop = {
    .epoll_fd = -1,
    .next_turn = LIST_INIT(loop.next_turn),
    .this_turn = LIST_INIT(loop.this_turn),
};

static void loop_request_turn(void) {
    if (!loop.in_turn && loop.again)
        sd_event_source_set_enabled(loop.again, SD_EVENT_ONESHOT);
}

static void run_tasks(List *tasks) {
    for (Task *task; (task = LIST_FIRST(tasks, Task, node));) {
        list_remove(&task->node);
        task->run(task);
    }
}

static int loop_turn(void) {
    struct epoll_event events[EVENTS_PER_TURN];
    int n = epoll_wait(loop.epoll_fd, events, EVENTS_PER_TURN, 0);
    List due;

    /* No task runs until every event is noted, because a task may free any watch. */
    loop.in_turn = true;
    for (int i = 0; i < n; i++) {
        Watch *w = events[i].data.ptr;

        w->ready |= events[i].events;
        task_run_next_turn(&w->task);
    }
    list_take_all(&due, &loop.next_turn);
    run_tasks(&due);
    run_tasks(&loop.this_turn);
    loop.in_turn = false;

    if (!list_empty(&loop.next_turn))
        loop_request_turn();
    return 0;
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    return loop_turn();
}

static int on_again(sd_event_source *source, void *userdata) {
    return loop_turn();
}

int loop_open(void) {
    int r;

    loop.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (loop.epoll_fd < 0)
        return -errno;
    if ((r = sd_event_new(&loop.event)) < 0 ||
        (r = sd_event_add_io(loop.event, &loop.io, loop.epoll_fd, EPOLLIN, on_io, NULL)) < 0 ||
        (r = sd_event_add_defer(loop.event, &loop.again, on_again, NULL)) < 0)
        return r;

    /* A deferred source counts as the oldest of its priority, and would starve the timers. */
    return sd_event_source_set_priority(loop.again, SD_EVENT_PRIORITY_IDLE);
}

int loop_run(void) {
    return sd_event_loop(loop.event);
}

void loop_exit(int status) {
    sd_event_exit(loop.event, status);
}

void loop_close(void) {
    loop.io = sd_event_source_disable_unref(loop.io);
    loop.again = sd_event_source_disable_unref(loop.again);
    loop.event = sd_event_unref(loop.event);
    fd_close(&loop.epoll_fd);
}

sd_event *loop_event(void) {
    return loop.event;
}

int loop_on_signal(int number, sd_event_signal_handler_t handler, void *userdata) {
    sigset_t mask;

    sigemptyset(&mask);
    sigaddset(&mask, number);
    if (sigprocmask(SIG_BLOCK, &mask, NULL) < 0)
        return -errno;
    /* An inherited SIG_IGN for SIGCHLD would make the kernel reap children unseen. */
    signal(number, SIG_DFL);
    return sd_event_add_signal(loop.event, NULL, number, handler, userdata);
}

void task_init(Task *task, void (*run)(Task *task)) {
    list_init(&task->node);
    task->run = run;
}

static void task_schedule(Task *task, List *tasks) {
    if (list_linked(&task->node))
        return;
    list_append(tasks, &task->node);
    loop_request_turn();
}

void task_run_this_turn(Task *task) {
    task_schedule(task, &loop.this_turn);
}

void task_run_next_turn(Task *task) {
    task_schedule(task, &loop.next_turn);
}

void task_cancel(Task *task) {
    list_remove(&task->node);
}

void watch_init(Watch *w, void (*run)(Task *task)) {
    *w = (Watch){.fd = -1};
    task_init(&w->task, run);
}

static int watch_control(Watch *w, int operation, uint32_t wanted) {
    struct epoll_event event = {.events = wanted | EPOLLET, .data.ptr = w};

    if (epoll_ctl(loop.epoll_fd, operation, w->fd, &event) < 0)
        return -errno;
    w->wanted = wanted;
    return 0;
}

int watch_open(Watch *w, int fd, uint32_t wanted) {
    w->fd = fd;
    w->ready = 0;

    int r = watch_control(w, EPOLL_CTL_ADD, wanted);
    if (r < 0)
        fd_close(&w->fd);
    return r;
}

int watch_want(Watch *w, uint32_t wanted) {
    return wanted == w->wanted ? 0 : watch_control(w, EPOLL_CTL_MOD, wanted);
}

void watch_close(Watch *w) {
    /* Closing alone leaves it in the set while any other process has a copy. */
    if (w->fd >= 0)
        watch_control(w, EPOLL_CTL_DEL, 0);
    fd_close(&w->fd);
    task_cancel(&w->task);
}
