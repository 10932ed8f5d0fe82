#include "lib/http/event-id.h"

#include "lib/base/text.h"
#include "lib/json/json-scanner.h"
#include "lib/json/json-text.h"

void event_id_write(Buffer *out, const EventId *id) {
    char hex[2 * EVENT_PENDING_MAX + 1];
    Decimal digits;

    if (id->session.size > 0) {
        buffer_append(out, id->session);
        buffer_append_char(out, '-');
    }
    buffer_append(out, decimal_format(&digits, id->cursor.stream));
    buffer_append_char(out, '.');
    buffer_append(out, decimal_format(&digits, id->cursor.position));
    if (id->pending.size > 0) {
        buffer_append_char(out, '.');
        buffer_append(out, hex_format(slice_head(id->pending, EVENT_PENDING_MAX), hex));
    }
}

bool event_id_parse(Slice text, EventId *id, char pending[static EVENT_PENDING_MAX]) {
    Slice rest = text, stream, position;

    *id = (EventId){0};
    if (!slice_split(&rest, '-', &id->session)) {
        id->session = SLICE_NONE;
        rest = text;
    }
    slice_split(&rest, '.', &stream);
    slice_split(&rest, '.', &position);
    if (!decimal_parse(stream, &id->cursor.stream) ||
        !decimal_parse(position, &id->cursor.position) || rest.size / 2 > EVENT_PENDING_MAX ||
        !hex_parse(rest, pending))
        return false;

    id->pending = (Slice){pending, rest.size / 2};
    return rest.size == 0 || (jtext_is_array(id->pending) && jtext_is_valid(id->pending));
}
