#include "lib/http/www-authenticate.h"

#include "lib/base/text.h"

static bool is_one_of(Slice rest, const char *characters) {
    return rest.size > 0 && rest.data[0] && strchr(characters, rest.data[0]);
}

static void skip_all(Slice *rest, const char *characters) {
    while (is_one_of(*rest, characters))
        *rest = slice_skip(*rest, 1);
}

static Slice take_until(Slice *rest, const char *ends) {
    size_t size = 0;

    while (size < rest->size && !is_one_of(slice_skip(*rest, size), ends))
        size++;
    return slice_take(rest, size);
}

static void take_value(Slice *rest, Buffer *value) {
    buffer_reset(value);
    if (!slice_eat(rest, SLICE("\""))) {
        buffer_append(value, take_until(rest, ", \t"));
        return;
    }
    while (rest->size > 0 && !slice_eat(rest, SLICE("\""))) {
        slice_eat(rest, SLICE("\\"));
        buffer_append(value, slice_take(rest, 1));
    }
}

/* Consumes a scheme name, or a parameter with its value. Returns true for a parameter. */
static bool take_item(Slice *rest, Slice *name, Buffer *value) {
    skip_all(rest, ", \t");
    *name = take_until(rest, "=, \t");
    skip_all(rest, " \t");
    if (!slice_eat(rest, SLICE("=")))
        return false;
    skip_all(rest, " \t");
    take_value(rest, value);
    return true;
}

bool www_authenticate_offers(Slice header, const char *scheme) {
    AUTO_BUFFER Buffer value = {0};

    for (Slice name; header.size > 0;)
        if (!take_item(&header, &name, &value) && slice_is_nocase(name, scheme))
            return true;
    return false;
}

char *www_authenticate_get(Slice header, const char *wanted) {
    AUTO_BUFFER Buffer value = {0};
    bool is_oauth = false;

    for (Slice name; header.size > 0;)
        if (!take_item(&header, &name, &value))
            is_oauth = slice_is_nocase(name, "Bearer") || slice_is_nocase(name, "DPoP");
        else if (is_oauth && slice_is_nocase(name, wanted))
            return text_is_printable(buffer_slice(&value)) ? slice_dup(buffer_slice(&value)) : NULL;
    return NULL;
}
