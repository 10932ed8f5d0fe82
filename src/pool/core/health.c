#include "pool/core/health.h"

#include <stdarg.h>
#include <stdio.h>

void health_note_fault(Health *h, Fault fault, const char *format, ...) {
    bool was_failing = health_is_failing(h);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(h->cause, sizeof h->cause, format, arguments);
    va_end(arguments);
    h->fault |= fault;
    if (!was_failing && h->changed)
        h->changed(h);
}

void health_note_success(Health *h, Fault disproved) {
    if (!(h->fault & disproved))
        return;
    h->fault &= ~disproved;
    if (!health_is_failing(h) && h->changed)
        h->changed(h);
}
