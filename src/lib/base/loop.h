/*
 * The process's event loop.
 *
 * sd-event makes a system call for each source that it dispatches. Connections are therefore in an
 * edge-triggered epoll set of our own, which also holds sd-event's descriptor for timers and
 * signals. The loop runs in turns: each ready descriptor gets one bounded read, and then all queued
 * output is written. Under load many messages share one write, and nobody waits longer than a turn.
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

/* Increases by one with each turn. */
uint64_t loop_turn_number(void);

/* Call after enabling or rescheduling an sd-event source. */
void loop_note_change(void);

/* Blocks the signal and calls the handler from the loop. */
int loop_on_signal(int number, sd_event_signal_handler_t handler, void *userdata);

/* Deferred work, run from the loop. Scheduling a task twice runs it once. */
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

/* Takes ownership of the descriptor, even on failure. */
int watch_open(Watch *w, int fd, uint32_t wanted);
int watch_want(Watch *w, uint32_t wanted);
void watch_close(Watch *w);
/* Like watch_close(), but returns the descriptor instead of closing it. */
int watch_release(Watch *w);
