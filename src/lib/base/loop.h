/*
 * The process's event loop.
 *
 * sd-event makes a system call for each source that it dispatches. Connections therefore sit,
 * edge-triggered, in an epoll set of our own, with sd-event as one more member for the timers and
 * signals. They are served in turns: each ready descriptor gets one bounded read, and then all that
 * was queued meanwhile is written. Under load many messages share one write, and nobody waits for
 * more than a turn.
 */
#pragma once

#include <sys/epoll.h>
#include <systemd/sd-event.h>

#include "lib/base/list.h"

int loop_open(void);
int loop_run(void);
void loop_exit(int status);
void loop_close(void);
sd_event *loop_event(void);

/* Counts up. */
uint64_t loop_turn_number(void);

/* To be called when a source of sd-event's has been enabled or given another time. */
void loop_note_change(void);

/* Blocks the signal and calls the handler from the loop. */
int loop_on_signal(int number, sd_event_signal_handler_t handler, void *userdata);

/* Work put off until its caller has returned. Scheduling a task twice runs it once. */
typedef struct Task {
    List node;
    void (*run)(struct Task *task);
} Task;

void task_init(Task *task, void (*run)(Task *task));
void task_run_this_turn(Task *task);
void task_run_next_turn(Task *task);
void task_cancel(Task *task);

/* A descriptor whose task runs when it becomes ready. The owner clears the `ready` bits. */
typedef struct Watch {
    Task task;
    int fd;
    uint32_t wanted, ready;
} Watch;

void watch_init(Watch *w, void (*run)(Task *task));

/* Takes the descriptor, also on failure. */
int watch_open(Watch *w, int fd, uint32_t wanted);
int watch_want(Watch *w, uint32_t wanted);
void watch_close(Watch *w);
/* The same, but it hands the descriptor over. */
int watch_release(Watch *w);
