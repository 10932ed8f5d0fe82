#include "hub/members/naming.h"

#include <ctype.h>

#include "lib/base/digest.h"
#include "lib/base/text.h"

#define SEPARATOR "__"
#define HASH_DIGITS 8

/* Some clients add a prefix of their own, and limit names to 60 characters. */
#define HASHED_NAME_MAX 60
#define STEM_MAX (HASHED_NAME_MAX - 1 - HASH_DIGITS)

static bool is_allowed(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '-';
}

static bool is_all_allowed(Slice text) {
    for (size_t i = 0; i < text.size; i++)
        if (!is_allowed(text.data[i]))
            return false;
    return true;
}

/* Appends to a string of at most `max` characters, replacing disallowed ones with `filler`. */
static void append_allowed(char *string, size_t max, Slice text, char filler) {
    size_t size = strlen(string);

    for (size_t i = 0; i < text.size && size < max; i++)
        string[size++] =
            (char)(is_allowed(text.data[i]) && text.data[i] != '_' ? text.data[i] : filler);
    string[size] = '\0';
}

static void append_hash(char *string, char separator, Slice first, Slice second) {
    Digest digest = digest_of_list((Slice[]){first, second}, 2);
    char *end = string + strlen(string);

    *end = separator;
    hex_format(slice_head(digest_slice(&digest), HASH_DIGITS / 2), end + 1);
}

void naming_init(Naming *n, const char *server, const char *prefix) {
    Slice name = slice_of(server);

    *n = (Naming){.prefix = prefix};
    append_allowed(n->name_prefix, STEM_MAX, slice_of(prefix), '_');
    append_allowed(n->name_prefix, STEM_MAX, *prefix ? SLICE(SEPARATOR) : SLICE_NONE, '_');

    if (name.size > 0 && name.size <= TAG_MAX && is_all_allowed(name) &&
        !strstr(server, SEPARATOR) && server[name.size - 1] != '_') {
        slice_copy_to(n->tag, name);
        return;
    }
    append_allowed(n->tag, TAG_MAX - 1 - HASH_DIGITS, name, '-');
    append_hash(n->tag, '-', name, SLICE_NONE);
}

Slice naming_expose(const Naming *n, Slice own, HubName *storage) {
    Slice prefix = slice_of(n->prefix), separator = prefix.size > 0 ? SLICE(SEPARATOR) : SLICE_NONE;
    bool fits = own.size > 0 && prefix.size + separator.size + own.size <= HUB_NAME_MAX &&
                is_all_allowed(prefix) && is_all_allowed(own);
    size_t max = fits ? HUB_NAME_MAX : STEM_MAX;

    storage->text[0] = '\0';
    append_allowed(storage->text, max, prefix, '_');
    append_allowed(storage->text, max, separator, '_');
    append_allowed(storage->text, max, own, '_');
    if (!fits)
        append_hash(storage->text, '_', prefix, own);
    return slice_of(storage->text);
}

Slice naming_strip(const Naming *n, Slice name) {
    return !*n->prefix ||
                   (slice_eat(&name, slice_of(n->prefix)) && slice_eat(&name, SLICE(SEPARATOR)))
               ? name
               : SLICE_NONE;
}

bool name_may_be_hashed(Slice name) {
    uint8_t hash[HASH_DIGITS / 2];

    return name.size > HASH_DIGITS && name.data[name.size - HASH_DIGITS - 1] == '_' &&
           hex_parse(slice_skip(name, name.size - HASH_DIGITS), hash);
}

size_t uri_tag_offset(Slice uri) {
    Slice rest = uri, scheme;

    if (!slice_split(&rest, ':', &scheme) || scheme.size == 0 || slice_is_nocase(scheme, "http") ||
        slice_is_nocase(scheme, "https") || slice_is_nocase(scheme, "data"))
        return 0;
    for (size_t i = 0; i < scheme.size; i++)
        if (!is_allowed(scheme.data[i]) && scheme.data[i] != '+' && scheme.data[i] != '.')
            return 0;
    slice_eat(&rest, SLICE("//"));
    return uri.size - rest.size;
}

Slice tag_take(Slice *text) {
    Slice head = slice_head(*text, TAG_MAX + strlen(SEPARATOR));
    const char *end =
        head.size > 0 ? memmem(head.data, head.size, SEPARATOR, strlen(SEPARATOR)) : NULL;

    if (!end)
        return SLICE_NONE;

    Slice tag = slice_take(text, end - head.data);
    *text = slice_skip(*text, strlen(SEPARATOR));
    return tag;
}
