#include "protocol/event-id.h"

#include "base/text.h"
#include "protocol/json-scanner.h"
#include "protocol/json-text.h"

void event_id_write(Buffer *out, const EventId *id) {
    char hex[2 * EVENT_OWED_MAX + 1];
    Decimal digits;

    if (id->session.size > 0) {
        buffer_append(out, id->session);
        buffer_append_char(out, '-');
    }
    buffer_append(out, decimal_format(&digits, id->place.stream));
    buffer_append_char(out, '.');
    buffer_append(out, decimal_format(&digits, id->place.position));
    if (id->owed.size > 0) {
        buffer_append_char(out, '.');
        buffer_append(out, hex_format(slice_head(id->owed, EVENT_OWED_MAX), hex));
    }
}

bool event_id_parse(Slice text, EventId *id, char owed[static EVENT_OWED_MAX]) {
    Slice rest = text, stream, position;

    *id = (EventId){0};
    if (!slice_split(&rest, '-', &id->session)) {
        id->session = SLICE_NONE;
        rest = text;
    }
    slice_split(&rest, '.', &stream);
    slice_split(&rest, '.', &position);
    if (!decimal_parse(stream, &id->place.stream) ||
        !decimal_parse(position, &id->place.position) || rest.size / 2 > EVENT_OWED_MAX ||
        !hex_parse(rest, owed))
        return false;

    id->owed = (Slice){owed, rest.size / 2};
    return rest.size == 0 || (json_is_array(id->owed) && json_is_valid(id->owed));
}
