#include "fake-clock.h"

struct sd_event_source {
    List node;
    usec_t time;
    bool enabled;
    sd_event_time_handler_t callback;
    void *userdata;
};

static usec_t now; /* 0 until it has been started */
static List alarms = LIST_INIT(alarms);

int __real_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time) {
    if (now == 0)
        return __real_clock_gettime(clock, time);
    *time = (struct timespec){(time_t)(now / SECOND), (long)(now % SECOND * 1000)};
    return 0;
}

int sd_event_add_time(sd_event *event, sd_event_source **source, clockid_t clock, uint64_t time,
                      uint64_t accuracy, sd_event_time_handler_t callback, void *userdata) {
    if (!(*source = malloc(sizeof **source)))
        return -1;
    **source = (sd_event_source){.callback = callback, .userdata = userdata};
    list_init(&(*source)->node);
    list_append(&alarms, &(*source)->node);
    return 0;
}

int sd_event_source_set_time(sd_event_source *source, uint64_t time) {
    source->time = time;
    return 0;
}

int sd_event_source_set_enabled(sd_event_source *source, int enabled) {
    source->enabled = enabled != SD_EVENT_OFF;
    return 0;
}

sd_event_source *sd_event_source_disable_unref(sd_event_source *source) {
    if (source)
        list_remove(&source->node);
    free(source);
    return NULL;
}

void fake_clock_start(void) {
    now = 1000 * SECOND;
}

bool fake_clock_stop(void) {
    now = 0;
    return list_empty(&alarms);
}

bool fake_clock_advance(usec_t end) {
    sd_event_source *next = NULL;

    LIST_FOREACH(sd_event_source, source, &alarms, node)
        if (source->enabled && source->time <= end && (!next || source->time < next->time))
            next = source;
    now = next ? MAX(now, next->time) : end;
    if (!next)
        return false;
    next->enabled = false;
    next->callback(next, now, next->userdata);
    return true;
}
