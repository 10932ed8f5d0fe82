/*
 * Detects a process that runs but no longer answers. A long silence shows in the server's health.
 * The process is replaced only after a call has timed out, since it may be silent while it works.
 */
#include "pool/service/service-private.h"

/* After this many timeouts with no output, the process is pinged even if it reads its input. */
#define SILENT_TIMEOUTS_MAX 3

void watchdog_forget(Worker *w) {
    service_of_worker(w)->n_unresponsive -= w->is_unresponsive;
    w->was_pinged = w->is_unresponsive = false;
}

bool watchdog_is_waiting(const Worker *w) {
    return timer_running(&w->silence) && !w->has_spoken;
}

void watchdog_note_call(Worker *w) {
    if (watchdog_is_waiting(w))
        return;
    w->has_spoken = false;
    timer_start(&w->silence, &service_of_worker(w)->silent_workers);
}

static void note_unresponsive(Worker *w) {
    service_of_worker(w)->n_unresponsive += !w->is_unresponsive;
    w->is_unresponsive = true;
    health_note_fault(&w->server->health, FAULT_CALLS,
                      "Server \"%s\" has a process that answers nothing, not even a ping",
                      w->server->config.name);
}

void watchdog_on_silence(Timer *timer) {
    Worker *w = CONTAINER_OF(timer, Worker, silence);
    bool has_spoken = w->has_spoken;

    timer_stop(timer);
    if (has_spoken && backend_count_running(translator_backend(w->translator)) == 0)
        return;
    watchdog_note_call(w);
    if (has_spoken || process_is_paused(w->process) ||
        !backend_has_worked(translator_backend(w->translator)))
        return;
    /* mcp-relay-connect may answer a ping by itself, so a health check is run instead. */
    if (w->server->config.origin) {
        health_check_now(service_of_worker(w));
        w->has_spoken = true;
    } else if (w->was_pinged) {
        note_unresponsive(w);
    } else {
        w->was_pinged = true;
        translator_send_liveness_check(w->translator);
    }
}

void watchdog_note_kill(Worker *w) {
    if (backend_count_running(translator_backend(w->translator)) == 0)
        timer_start(&w->hang_timer, &service_of_worker(w)->suspects);
}

void watchdog_note_line(Worker *w) {
    if (w->is_unresponsive)
        health_note_success(&w->server->health, FAULT_CALLS);
    watchdog_forget(w);
    w->has_spoken = true;
    w->n_silent_timeouts = 0;
    timer_stop(&w->hang_timer);
}

void watchdog_note_timeout(Worker *w, Service *service) {
    if (w->server->config.origin && watchdog_is_waiting(w))
        health_note_fault(&w->server->health, FAULT_CALLS, "Server \"%s\" does not answer",
                          w->server->config.name);
    if (++w->n_silent_timeouts == SILENT_TIMEOUTS_MAX)
        translator_send_liveness_check(w->translator);
    else if (timer_running(&w->hang_timer))
        return;
    timer_start(&w->hang_timer, &service->suspects);
}

/* The process has been sent a cancellation, which a healthy server would have read by now. */
void watchdog_on_timeout(Timer *timer) {
    Worker *w = CONTAINER_OF(timer, Worker, hang_timer);

    if (!process_is_paused(w->process) &&
        (w->n_silent_timeouts >= SILENT_TIMEOUTS_MAX || !process_has_read_all(w->process)))
        process_give_up(w->process);
}
