#include "lib/json/json-scanner.h"

#include <assert.h>
#include <endian.h>

#include "lib/base/text.h"
#include "lib/json/json-text.h"

#define NO_FIELD UINT8_MAX

enum {
    /* Between tokens. */
    AT_VALUE,
    AT_VALUE_OR_END,
    AT_KEY,
    AT_KEY_OR_END,
    AT_COLON,
    AT_COMMA_OR_END,
    AT_TRAILER,
    /* Inside a token. Tokens of bounded size have no state: they are rescanned once complete. */
    IN_STRING,
    IN_NUMBER_SIGN,
    IN_NUMBER_ZERO,
    IN_NUMBER_INTEGER,
    IN_NUMBER_POINT,
    IN_NUMBER_FRACTION,
    IN_NUMBER_E,
    IN_NUMBER_E_SIGN,
    IN_NUMBER_EXPONENT,
    AT_START,
};

typedef enum ScanStep { STEP_ON, STEP_STARVED, STEP_ITEM, STEP_FAULT } ScanStep;

void jtext_scanner_init(JsonScanner *s, const JsonField *fields, size_t n_fields) {
    assert(n_fields <= JSON_FIELDS_MAX);
    memset(s, 0, offsetof(JsonScanner, found.at));
    s->fields = fields;
    s->n_fields = (uint8_t)n_fields;
    s->state = AT_START;
}

static ScanStep fail(JsonScanner *s, const char *fault) {
    s->fault = fault;
    return STEP_FAULT;
}

/* How deep we are inside the item: -1 for the array around the items. */
static int level_of(const JsonScanner *s) {
    return s->depth - s->is_array;
}

static uint8_t open_field(const JsonScanner *s, int level) {
    return level >= 0 && level <= JSON_FIELD_DEPTH_MAX ? s->open[level] : NO_FIELD;
}

static bool is_in_object(const JsonScanner *s) {
    return s->in_object[(s->depth - 1) / 8] & (1U << (s->depth - 1) % 8);
}

static ScanStep end_value(JsonScanner *s) {
    int level = level_of(s);
    uint8_t field = open_field(s, level);

    if (field != NO_FIELD)
        s->found.at[field].end = s->position;
    if (s->depth == 0)
        s->end = s->position;
    s->state = s->depth == 0 ? AT_TRAILER : AT_COMMA_OR_END;
    return level == 0 ? STEP_ITEM : STEP_ON;
}

static void end_key(JsonScanner *s, Slice text) {
    Slice key = {text.data + s->key_start, s->position - s->key_start};
    int level = level_of(s);

    s->state = AT_COLON;
    if (level > JSON_FIELD_DEPTH_MAX)
        return;
    s->open[level] = NO_FIELD;

    uint8_t parent = s->open[level - 1];
    for (unsigned i = parent + 1U; i < s->n_fields; i++) {
        const JsonField *field = &s->fields[i];

        /* Most keys are ruled out by their size. */
        if (field->parent != parent ||
            (field->key.data && s->key_is_plain && key.size != field->key.size + 2))
            continue;

        JsonKeyMatch match = field->key.data ? jtext_key_match(key, field->key) : JSON_KEY_SAME;
        if (match == JSON_KEY_OTHER)
            continue;
        if (match == JSON_KEY_LOOKALIKE || (s->found.seen & JSON_BIT(i)))
            s->found.ambiguous |= JSON_BIT(i);
        s->found.seen |= JSON_BIT(i);
        s->found.at[i].key = s->key_start;
        s->open[level] = (uint8_t)i;
        return;
    }
}

static ScanStep open_container(JsonScanner *s, bool object) {
    if (s->depth == JSON_DEPTH_MAX)
        return fail(s, "nested more than 512 deep");

    uint8_t *bits = &s->in_object[s->depth / 8], bit = 1U << s->depth % 8;
    *bits = object ? *bits | bit : *bits & ~bit;
    s->depth++;
    s->position++;
    s->state = object ? AT_KEY_OR_END : AT_VALUE_OR_END;

    int level = level_of(s);
    if (level > 0 && level <= JSON_FIELD_DEPTH_MAX)
        s->open[level] = NO_FIELD;
    return STEP_ON;
}

static ScanStep close_container(JsonScanner *s) {
    s->depth--;
    s->position++;
    return end_value(s);
}

static ScanStep open_string(JsonScanner *s, bool key) {
    s->in_key = s->key_is_plain = key;
    s->key_start = s->position++;
    s->state = IN_STRING;
    return STEP_ON;
}

static ScanStep scan_word(JsonScanner *s, Slice text, Slice word) {
    Slice rest = slice_head(slice_skip(text, s->position), word.size);

    if (!slice_starts_with(word, rest))
        return fail(s, "expected a value");
    if (rest.size < word.size)
        return STEP_STARVED;
    s->position += word.size;
    return end_value(s);
}

static ScanStep scan_value(JsonScanner *s, Slice text) {
    char c = text.data[s->position];

    if (s->depth == 0) {
        s->start = s->position;
        s->is_array = c == '[';
    }
    if (level_of(s) == 0) {
        s->found.seen = JSON_BIT(0);
        s->found.ambiguous = 0;
    }

    uint8_t field = open_field(s, level_of(s));
    if (field != NO_FIELD)
        s->found.at[field].value = s->position;

    switch (c) {
    case '"':
        return open_string(s, false);
    case '{':
    case '[':
        return open_container(s, c == '{');
    case 't':
        return scan_word(s, text, SLICE("true"));
    case 'f':
        return scan_word(s, text, SLICE("false"));
    case 'n':
        return scan_word(s, text, SLICE("null"));
    default:
        if (c != '-' && !char_is_digit(c))
            return fail(s, "expected a value");
        s->state = c == '-' ? IN_NUMBER_SIGN : c == '0' ? IN_NUMBER_ZERO : IN_NUMBER_INTEGER;
        s->position++;
        return STEP_ON;
    }
}

static bool is_plain(unsigned char c) {
    return c >= 0x20 && c < 0x80 && c != '"' && c != '\\';
}

/*
 * Returns the offset of the first byte that is not plain, testing eight at once. A byte's top bit
 * ends up set if it is not plain. A borrow can cause a false positive only above a true one.
 */
static size_t skip_plain(Slice text, size_t at) {
    const uint64_t ones = UINT64_MAX / 0xff;

    for (uint64_t word; text.size - at >= sizeof word; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        word = le64toh(word);

        uint64_t odd = (word | (word - ones * 0x20) | ((word ^ ones * '"') - ones) |
                        ((word ^ ones * '\\') - ones)) &
                       ones * 0x80;
        if (odd)
            return at + __builtin_ctzll(odd) / 8;
    }
    while (at < text.size && is_plain(text.data[at]))
        at++;
    return at;
}

/* Returns the size of the leading escape sequence: 0 if it is incomplete, -1 if it is invalid. */
static int escape_size(Slice text) {
    if (text.size < 2)
        return 0;
    if (text.data[1] != 'u')
        return text.data[1] && strchr("\"\\/bfnrt", text.data[1]) ? 2 : -1;
    for (size_t i = 2; i < MIN(text.size, 6); i++)
        if (hex_digit_value(text.data[i]) < 0)
            return -1;
    return text.size < 6 ? 0 : 6;
}

static ScanStep scan_string(JsonScanner *s, Slice text) {
    for (size_t at = s->position;;) {
        at = skip_plain(text, at);
        s->position = (uint32_t)at;
        if (at == text.size)
            return STEP_STARVED;

        unsigned char c = text.data[at];
        if (c == '"')
            break;
        if (c < 0x20)
            return fail(s, "a control character in a string");

        uint32_t unused;
        Slice rest = slice_skip(text, at);
        int size = c == '\\' ? escape_size(rest) : utf8_decode(rest, &unused);
        if (size < 0)
            return fail(s, c == '\\' ? "an invalid escape" : "invalid UTF-8");
        if (size == 0)
            return STEP_STARVED;
        s->key_is_plain = false;
        at += size;
    }

    s->position++;
    if (!s->in_key)
        return end_value(s);
    end_key(s, text);
    return STEP_ON;
}

/* The state after one more character, or -1 if that is not part of the number. */
static int number_advance(int state, char c) {
    bool digit = char_is_digit(c), e = c == 'e' || c == 'E';

    switch (state) {
    case IN_NUMBER_SIGN:
        return c == '0' ? IN_NUMBER_ZERO : digit ? IN_NUMBER_INTEGER : -1;
    case IN_NUMBER_ZERO:
    case IN_NUMBER_INTEGER:
        if (digit)
            return state == IN_NUMBER_ZERO ? -1 : state;
        return c == '.' ? IN_NUMBER_POINT : e ? IN_NUMBER_E : -1;
    case IN_NUMBER_POINT:
    case IN_NUMBER_FRACTION:
        return digit ? IN_NUMBER_FRACTION : e && state == IN_NUMBER_FRACTION ? IN_NUMBER_E : -1;
    default:
        if (state == IN_NUMBER_E && (c == '+' || c == '-'))
            return IN_NUMBER_E_SIGN;
        return digit ? IN_NUMBER_EXPONENT : -1;
    }
}

static ScanStep scan_number(JsonScanner *s, Slice text, bool complete) {
    for (int next; s->position < text.size; s->position++) {
        if ((next = number_advance(s->state, text.data[s->position])) < 0)
            break;
        s->state = (uint8_t)next;
    }
    if (s->position == text.size && !complete)
        return STEP_STARVED;
    if (s->state == IN_NUMBER_ZERO || s->state == IN_NUMBER_INTEGER ||
        s->state == IN_NUMBER_FRACTION || s->state == IN_NUMBER_EXPONENT)
        return end_value(s);
    return fail(s, "expected a digit");
}

static ScanStep expect(JsonScanner *s, bool found, uint8_t next, const char *fault) {
    if (!found)
        return fail(s, fault);
    s->position++;
    s->state = next;
    return STEP_ON;
}

static ScanStep scan_token(JsonScanner *s, Slice text) {
    for (; s->position < text.size && char_is_space(text.data[s->position]); s->position++)
        s->saw_line_break |= text.data[s->position] == '\n' || text.data[s->position] == '\r';
    if (s->position == text.size)
        return STEP_STARVED;

    char c = text.data[s->position];
    switch (s->state) {
    case AT_VALUE:
    case AT_VALUE_OR_END:
        return c == ']' && s->state == AT_VALUE_OR_END ? close_container(s) : scan_value(s, text);
    case AT_KEY:
    case AT_KEY_OR_END:
        if (c == '}' && s->state == AT_KEY_OR_END)
            return close_container(s);
        return c == '"' ? open_string(s, true) : fail(s, "expected a key in double quotes");
    case AT_COLON:
        return expect(s, c == ':', AT_VALUE, "expected ':'");
    case AT_COMMA_OR_END:
        if (c == (is_in_object(s) ? '}' : ']'))
            return close_container(s);
        return is_in_object(s) ? expect(s, c == ',', AT_KEY, "expected ',' or '}'")
                               : expect(s, c == ',', AT_VALUE, "expected ',' or ']'");
    default:
        return fail(s, "more text after the value");
    }
}

static ScanStep scan_start(JsonScanner *s, Slice text) {
    Slice bom = SLICE(UTF8_BOM);

    if (text.size < bom.size && slice_starts_with(bom, text))
        return STEP_STARVED;
    s->position = slice_starts_with(text, bom) ? bom.size : 0;
    s->state = AT_VALUE;
    return STEP_ON;
}

JsonScan jtext_scanner_run(JsonScanner *s, Slice text, bool complete) {
    ScanStep step = s->fault ? STEP_FAULT : STEP_ON;

    assert(text.size < UINT32_MAX);
    while (step == STEP_ON)
        if (s->state < IN_STRING)
            step = scan_token(s, text);
        else if (s->state == IN_STRING)
            step = scan_string(s, text);
        else if (s->state == AT_START)
            step = scan_start(s, text);
        else
            step = scan_number(s, text, complete);

    if (step != STEP_STARVED)
        return step == STEP_ITEM ? JSON_SCAN_ITEM : JSON_SCAN_INVALID;
    if (!complete)
        return JSON_SCAN_MORE;
    if (s->state == AT_TRAILER)
        return JSON_SCAN_DONE;

    s->position = (uint32_t)text.size;
    s->fault = "the text ends too early";
    return JSON_SCAN_INVALID;
}

bool jtext_is_valid(Slice text) {
    JsonScanner s;
    JsonScan result;

    jtext_scanner_init(&s, NULL, 0);
    while ((result = jtext_scanner_run(&s, text, true)) == JSON_SCAN_ITEM)
        continue;
    return result == JSON_SCAN_DONE && s.start == 0 && s.end == text.size;
}
