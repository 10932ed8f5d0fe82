/* Which of the two media types of MCP a client's Accept headers allow. */
#pragma once

#include "lib/base/slice.h"

typedef enum Media { MEDIA_JSON, MEDIA_EVENTS, MEDIA_COUNT } Media;

/* A zeroed Accept stands for no header, which allows everything. */
typedef struct Accept {
    bool given, names_html;
    uint8_t precision[MEDIA_COUNT]; /* of the most specific matching range, which wins */
    bool allowed[MEDIA_COUNT];
} Accept;

void accept_add_header(Accept *accept, Slice value);

static inline bool accept_allows(const Accept *accept, Media media) {
    return !accept->given || accept->allowed[media];
}

/* Returns true if the client names text/html and neither MCP media type, as a browser does. */
static inline bool accept_wants_html(const Accept *accept) {
    return accept->names_html && accept->precision[MEDIA_JSON] < 2 &&
           accept->precision[MEDIA_EVENTS] < 2;
}
