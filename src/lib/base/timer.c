#include "lib/base/timer.h"

#define ACCURACY MSEC

/* How many timers of one queue may expire before the loop gets a turn. */
#define EXPIRIES_MAX 128

static int on_alarm(sd_event_source *source, uint64_t now, void *userdata) {
    Alarm *alarm = userdata;

    alarm->set = false;
    alarm->callback(alarm);
    return 0;
}

int alarm_init(Alarm *alarm, void (*callback)(Alarm *alarm)) {
    *alarm = (Alarm){.callback = callback};

    int r = sd_event_add_time(loop_event(), &alarm->source, CLOCK_MONOTONIC, UINT64_MAX, ACCURACY,
                              on_alarm, alarm);
    return MIN(r, 0);
}

static void alarm_set_at(Alarm *alarm, usec_t deadline) {
    sd_event_source_set_time(alarm->source, deadline);
    sd_event_source_set_enabled(alarm->source, SD_EVENT_ONESHOT);
    loop_note_change();
    alarm->set = true;
}

void alarm_set(Alarm *alarm, usec_t delay) {
    alarm_set_at(alarm, clock_now() + delay);
}

void alarm_cancel(Alarm *alarm) {
    sd_event_source_set_enabled(alarm->source, SD_EVENT_OFF);
    alarm->set = false;
}

void alarm_clear(Alarm *alarm) {
    alarm->source = sd_event_source_disable_unref(alarm->source);
    alarm->set = false;
}

static void timer_queue_ring(Alarm *alarm) {
    TimerQueue *q = CONTAINER_OF(alarm, TimerQueue, alarm);
    usec_t now = clock_now();
    unsigned n = 0;

    for (Timer *timer; (timer = LIST_FIRST(&q->timers, Timer, node));) {
        /* Signed, since an aged timer's deadline may be before the clock's zero. */
        if ((int64_t)(timer->deadline - now) > 0) {
            alarm_set_at(alarm, timer->deadline);
            return;
        }
        if (n++ == EXPIRIES_MAX) {
            alarm_set(alarm, ACCURACY);
            return;
        }
        timer_stop(timer);
        q->expire(timer);
    }
}

int timer_queue_init(TimerQueue *q, usec_t duration, void (*expire)(Timer *timer)) {
    list_init(&q->timers);
    q->duration = duration;
    q->expire = expire;
    return alarm_init(&q->alarm, timer_queue_ring);
}

void timer_queue_clear(TimerQueue *q) {
    alarm_clear(&q->alarm);
}

void timer_start(Timer *timer, TimerQueue *q) {
    timer_start_aged(timer, q, 0);
}

void timer_start_aged(Timer *timer, TimerQueue *q, usec_t age) {
    timer->deadline = clock_now() + q->duration - age;
    list_append(&q->timers, &timer->node);
    if (!q->alarm.set && q->duration > 0)
        alarm_set_at(&q->alarm, age > 0 ? 0 : timer->deadline);
}

void timer_queue_set_duration(TimerQueue *q, usec_t duration) {
    LIST_FOREACH(Timer, timer, &q->timers, node)
        timer->deadline += duration - q->duration;
    q->duration = duration;
    if (duration > 0)
        alarm_set(&q->alarm, 0);
    else
        alarm_cancel(&q->alarm);
}
