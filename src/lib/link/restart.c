#include "lib/link/restart.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/contract/control.h"

#define LOOK_INTERVAL (10 * MSEC)
#define LONG_CALL (250 * MSEC)
#define PAUSE_TIME (400 * MSEC)
#define SERVING_TIME SECOND /* after a pause in vain */
#define LAST_PAUSE_TIME (10 * SECOND)

/* For the fronts, in case this daemon hangs. It is systemd's default for TimeoutStopSec=. */
#define STOP_TIME (90 * SECOND)

static usec_t age_of(const CallInFlight *call) {
    return clock_now() - call->began;
}

static bool is_time_to_pause(const FrontLinks *fronts) {
    const CallInFlight *oldest = LIST_FIRST(&fronts->calls, CallInFlight, node);

    return (!oldest || age_of(oldest) < LONG_CALL) && !front_links_have_slow_reader(fronts);
}

static bool has_had_its_time(const Restart *r, const CallInFlight *call) {
    return age_of(call) >= (call->began < r->began ? PAUSE_TIME : LAST_PAUSE_TIME);
}

static bool may_stop(const Restart *r, bool is_late) {
    const List *calls = &r->fronts->calls;

    if (is_late && clock_now() - r->paused_at >= LAST_PAUSE_TIME)
        return true;
    if (!front_links_are_quiet(r->fronts))
        return false;
    return list_empty(calls) ||
           (is_late && has_had_its_time(r, CONTAINER_OF(calls->prev, CallInFlight, node)));
}

static void on_look(Alarm *alarm) {
    Restart *r = CONTAINER_OF(alarm, Restart, look);
    bool is_late = clock_now() >= r->deadline;

    if (r->paused_at > 0 && may_stop(r, is_late)) {
        if (!list_empty(&r->fronts->calls))
            log_warning("the time for calls to finish before the restart is up");
        r->stop(r);
        return;
    }
    alarm_set(alarm, LOOK_INTERVAL);
    if (r->paused_at == 0 && (is_late || is_time_to_pause(r->fronts))) {
        r->paused_at = clock_now();
        front_links_pause(r->fronts, PAUSE_TIME + LAST_PAUSE_TIME + SECOND);
    } else if (r->paused_at > 0 && !is_late && clock_now() - r->paused_at >= PAUSE_TIME) {
        r->paused_at = 0;
        front_links_resume(r->fronts);
        alarm_set(alarm, MIN(SERVING_TIME, r->deadline - clock_now()));
    }
}

int restart_init(Restart *r, FrontLinks *fronts, void (*stop)(Restart *restart)) {
    *r = (Restart){fronts, stop};
    return alarm_init(&r->look, on_look);
}

void restart_clear(Restart *r) {
    alarm_clear(&r->look);
}

void restart_begin(Restart *r, json_object *request) {
    json_object *seconds = jtree_member(request, "timeout", json_type_int);
    usec_t deadline =
        clock_now() + (seconds ? (usec_t)json_object_get_int64(seconds) : RESTART_SECONDS) * SECOND;

    r->began = restart_is_pending(r) ? r->began : clock_now();
    r->deadline = restart_is_pending(r) ? MIN(r->deadline, deadline) : deadline;
    alarm_set(&r->look, 0);
}

void restart_note_stop(Restart *r) {
    alarm_cancel(&r->look);
    front_links_pause(r->fronts, STOP_TIME);
}
