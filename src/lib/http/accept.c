#include "lib/http/accept.h"

/* From the least specific to the most. */
static const char *const ranges[MEDIA_COUNT][3] = {
    [MEDIA_JSON] = {"*/*", "application/*", "application/json"},
    [MEDIA_EVENTS] = {"*/*", "text/*", "text/event-stream"},
};

static bool is_refused(Slice parameters) {
    while (parameters.size > 0) {
        Slice value, name;

        slice_split(&parameters, ';', &value);
        slice_split(&value, '=', &name);
        if (!slice_is_nocase(slice_trim(name), "q"))
            continue;

        value = slice_trim(value);
        while (slice_eat(&value, SLICE("0")) || slice_eat(&value, SLICE(".")))
            continue;
        return value.size == 0;
    }
    return false;
}

void accept_add_header(Accept *accept, Slice value) {
    while (value.size > 0) {
        Slice parameters, range;

        slice_split(&value, ',', &parameters);
        slice_split(&parameters, ';', &range);
        range = slice_trim(range);
        accept->given |= range.size > 0;
        accept->names_html |= slice_is_nocase(range, "text/html");

        for (size_t media = 0; media < MEDIA_COUNT; media++)
            for (size_t i = accept->precision[media]; i < ELEMENTSOF(ranges[media]); i++)
                if (slice_is_nocase(range, ranges[media][i])) {
                    accept->precision[media] = (uint8_t)i;
                    accept->allowed[media] = !is_refused(parameters);
                }
    }
}
