#include "lib/base/loop.h"

#include <errno.h>
#include <signal.h>

/*
 * Output is written at the end of a turn, so short turns hand work sooner to the next program,
 * which can run on another core. But carried-over work runs in every turn, and new events must not
 * wait through many such turns, so a busy turn takes more events.
 */
#define EVENTS_PER_TURN 8
#define EVENTS_PER_BUSY_TURN 256

static struct {
    sd_event *event;
    int epoll_fd;
    uint64_t turn;
    bool event_is_due; /* sd-event has something to dispatch, or sources that have changed */
    List next_turn, this_turn;
} loop = {
    .epoll_fd = -1,
    .next_turn = LIST_INIT(loop.next_turn),
    .this_turn = LIST_INIT(loop.this_turn),
};

static void run_tasks(List *tasks) {
    for (Task *task; (task = LIST_FIRST(tasks, Task, node));) {
        list_remove(&task->node);
        task->run(task);
    }
}

static void loop_turn(bool may_sleep) {
    struct epoll_event events[EVENTS_PER_BUSY_TURN];
    bool is_idle = may_sleep && list_empty(&loop.next_turn) && list_empty(&loop.this_turn);
    int n = is_idle ? epoll_wait(loop.epoll_fd, events, EVENTS_PER_TURN, -1)
                    : epoll_wait(loop.epoll_fd, events, EVENTS_PER_BUSY_TURN, 0);
    List due;

    /* Record all events before running any task, because a task may free any watch. */
    for (int i = 0; i < n; i++) {
        Watch *w = events[i].data.ptr;

        if (w) {
            w->ready |= events[i].events;
            task_run_next_turn(&w->task);
        } else
            loop.event_is_due = true;
    }
    loop.turn++;
    list_take_all(&due, &loop.next_turn);
    run_tasks(&due);
    run_tasks(&loop.this_turn);
}

int loop_open(void) {
    int r;

    loop.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (loop.epoll_fd < 0)
        return -errno;
    if ((r = sd_event_new(&loop.event)) < 0)
        return r;
    return epoll_ctl(loop.epoll_fd, EPOLL_CTL_ADD, sd_event_get_fd(loop.event),
                     &(struct epoll_event){.events = EPOLLIN}) < 0
               ? -errno
               : 0;
}

/* sd-event stays armed across turns that have no event for it. Neither loop starves the other. */
int loop_run(void) {
    int r = 0, status;

    while (r >= 0 && sd_event_get_state(loop.event) != SD_EVENT_FINISHED) {
        loop.event_is_due = false;
        if ((r = sd_event_prepare(loop.event)) == 0) {
            while (!loop.event_is_due)
                loop_turn(true);
            r = sd_event_wait(loop.event, 0);
        } else if (sd_event_get_exit_code(loop.event, &status) < 0)
            loop_turn(false);
        if (r > 0)
            r = sd_event_dispatch(loop.event);
    }
    return r < 0 || (r = sd_event_get_exit_code(loop.event, &status)) < 0 ? r : status;
}

void loop_exit(int status) {
    sd_event_exit(loop_event(), status);
}

void loop_close(void) {
    loop.event = sd_event_unref(loop.event);
    fd_close(&loop.epoll_fd);
}

sd_event *loop_event(void) {
    loop_note_change();
    return loop.event;
}

uint64_t loop_turn_number(void) {
    return loop.turn;
}

void loop_note_change(void) {
    loop.event_is_due = true;
}

int loop_on_signal(int number, sd_event_signal_handler_t handler, void *userdata) {
    sigset_t mask;

    sigemptyset(&mask);
    sigaddset(&mask, number);
    if (sigprocmask(SIG_BLOCK, &mask, NULL) < 0)
        return -errno;
    /* With an inherited SIG_IGN for SIGCHLD, the kernel would reap children without telling us. */
    signal(number, SIG_DFL);
    return sd_event_add_signal(loop_event(), NULL, number, handler, userdata);
}

void task_init(Task *task, void (*run)(Task *task)) {
    list_init(&task->node);
    task->run = run;
}

static void task_schedule(Task *task, List *tasks) {
    if (!list_linked(&task->node))
        list_append(tasks, &task->node);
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

int watch_release(Watch *w) {
    /* close() alone leaves the descriptor in the epoll set while another process has a copy. */
    if (w->fd >= 0)
        watch_control(w, EPOLL_CTL_DEL, 0);
    task_cancel(&w->task);
    return fd_take(&w->fd);
}

void watch_close(Watch *w) {
    fd_close(&(int){watch_release(w)});
}
