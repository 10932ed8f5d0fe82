/*
 * Alarms, for the few timeouts that vary, and timer queues, for the many with a fixed duration.
 *
 * All timers of a queue have the same duration, so appending keeps the queue sorted. Starting or
 * stopping a timer moves a list node and makes no system call: the alarm is corrected when it
 * fires.
 */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/loop.h"

typedef struct Alarm {
    sd_event_source *source;
    void (*callback)(struct Alarm *alarm);
    bool set;
} Alarm;

int alarm_init(Alarm *alarm, void (*callback)(Alarm *alarm));
void alarm_set(Alarm *alarm, usec_t delay);
void alarm_cancel(Alarm *alarm);
void alarm_clear(Alarm *alarm);

typedef struct Timer {
    List node;
    usec_t deadline;
} Timer;

typedef struct TimerQueue {
    Alarm alarm;
    List timers;
    usec_t duration; /* 0 means that the timers never expire */
    void (*expire)(Timer *timer);
} TimerQueue;

int timer_queue_init(TimerQueue *q, usec_t duration, void (*expire)(Timer *timer));
void timer_queue_clear(TimerQueue *q);

/* Also applies to running timers, counted from when each was started. */
void timer_queue_set_duration(TimerQueue *q, usec_t duration);

/* Starts or restarts the timer, removing it from any queue that it was in. */
void timer_start(Timer *timer, TimerQueue *q);

/* Starts the timer as if `age` had already passed. No timer in the queue may be younger. */
void timer_start_aged(Timer *timer, TimerQueue *q, usec_t age);

static inline void timer_init(Timer *timer) {
    list_init(&timer->node);
}

static inline void timer_stop(Timer *timer) {
    list_remove(&timer->node);
}

static inline bool timer_running(const Timer *timer) {
    return list_linked(&timer->node);
}
