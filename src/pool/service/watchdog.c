/*
 * Replaces a process that runs, but answers nothing any more. It is suspected only after a call has
 * timed out, since a server may be silent for as long as it works.
 */
#include "pool/service/service-private.h"

/* From this many on, it is asked for a sign of life even if it does read its input. */
#define SILENT_TIMEOUTS_MAX 3

void watchdog_note_line(Worker *w) {
    w->n_silent_timeouts = 0;
    timer_stop(&w->suspicion);
}

void watchdog_note_timeout(Worker *w, Service *service) {
    if (++w->n_silent_timeouts == SILENT_TIMEOUTS_MAX)
        translator_ask_for_sign_of_life(w->translator);
    else if (timer_running(&w->suspicion))
        return;
    timer_start(&w->suspicion, &service->suspects);
}

/* It has been sent a cancellation, which a server that is well would have read by now. */
void watchdog_on_timeout(Timer *timer) {
    Worker *w = CONTAINER_OF(timer, Worker, suspicion);

    if (!process_is_paused(w->process) &&
        (w->n_silent_timeouts >= SILENT_TIMEOUTS_MAX || !process_has_read_all(w->process)))
        process_give_up(w->process,
                        group_is_shared(backend_group(translator_backend(w->translator))));
}
