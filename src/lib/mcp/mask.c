/*
 * An occurrence has either no backslash, or a first one. The first kind is found by sampling: any
 * 16 bytes hold the 4 at some multiple of 13. The second is found from each escape.
 */
#include "lib/mcp/mask.h"

#include <ctype.h>
#include <errno.h>

#include "lib/base/text.h"
#include "lib/json/json-shorten.h"
#include "lib/json/json-text.h"

#define GRAM 4
#define STRIDE (MASK_SIZE_MIN - GRAM + 1)
#define GRAM_BITS 12
#define LEVELS 3
#define NAME_SIZE_MAX 64
#define NO_CHARACTER UINT32_MAX

typedef struct MaskedSecret {
    char name[NAME_SIZE_MAX + 1];
    char *value;
    size_t size;
} MaskedSecret;

struct Mask {
    MaskedSecret *secrets;
    size_t count;
    uint8_t grams[(1 << GRAM_BITS) / 8]; /* by hash: those in the secrets' first 16 bytes */
    bool has_byte[256], has_wide_character;
};

typedef struct MaskHit {
    size_t start, end;
    const MaskedSecret *secret;
} MaskHit;

typedef struct MaskSearch {
    const Mask *mask;
    Slice text;
    bool is_json;
    Buffer hits;
} MaskSearch;

static uint32_t hash_gram(const char *at) {
    uint32_t gram;

    memcpy(&gram, at, sizeof gram);
    return gram * 2654435761U >> (32 - GRAM_BITS);
}

static void index_secret(Mask *m, Slice secret) {
    for (size_t i = 0; i < STRIDE; i++)
        m->grams[hash_gram(secret.data + i) / 8] |= 1 << hash_gram(secret.data + i) % 8;
    for (size_t i = 0; i < secret.size; i++) {
        m->has_byte[(uint8_t)secret.data[i]] = true;
        m->has_wide_character |= (uint8_t)secret.data[i] >= 0x80;
    }
}

int mask_add(Mask **mask, Slice name, Slice secret) {
    if (secret.size < MASK_SIZE_MIN)
        return 0;
    if (!*mask && !(*mask = calloc(1, sizeof **mask)))
        return -ENOMEM;

    Mask *m = *mask;
    for (size_t i = 0; i < m->count; i++)
        if (slice_equal((Slice){m->secrets[i].value, m->secrets[i].size}, secret))
            return 0;

    MaskedSecret *grown = reallocarray(m->secrets, m->count + 1, sizeof *grown);
    if (!grown)
        return -ENOMEM;
    m->secrets = grown;

    MaskedSecret *s = &grown[m->count];
    *s = (MaskedSecret){.value = slice_dup(secret), .size = secret.size};
    if (!s->value)
        return -ENOMEM;
    /* So that a marker needs no escape, at any level. */
    for (size_t i = 0; i < MIN(name.size, NAME_SIZE_MAX); i++)
        s->name[i] =
            (char)(isalnum((uint8_t)name.data[i]) || strchr("_-. ", name.data[i]) ? name.data[i]
                                                                                  : '_');
    m->count++;
    index_secret(m, secret);
    return 0;
}

void mask_keep_latest(Mask *m, const char *name, size_t n) {
    for (size_t i = m ? m->count : 0, seen = 0; i-- > 0;)
        if (strcmp(m->secrets[i].name, name) == 0 && ++seen > n) {
            free(m->secrets[i].value);
            memmove(m->secrets + i, m->secrets + i + 1, (--m->count - i) * sizeof *m->secrets);
        }
}

void mask_free(Mask **mask) {
    Mask *m = TAKE_PTR(*mask);

    for (size_t i = 0; m && i < m->count; i++)
        free(m->secrets[i].value);
    free(m ? m->secrets : NULL);
    free(m);
}

static uint32_t take_at_level(Slice *s, int level);

/* NOLINTNEXTLINE(misc-no-recursion): LEVELS bounds it. */
static uint32_t take_code_unit(Slice *s, int level) {
    uint32_t unit = 0;

    for (int i = 0; i < 4; i++) {
        uint32_t c = take_at_level(s, level);

        if (c >= 0x80 || hex_digit_value((char)c) < 0)
            return NO_CHARACTER;
        unit = unit << 4 | (uint32_t)hex_digit_value((char)c);
    }
    return unit;
}

/* Undoes `level` rounds of escaping. The text need not be valid JSON. */
/* NOLINTNEXTLINE(misc-no-recursion): LEVELS bounds it. */
static uint32_t take_at_level(Slice *s, int level) {
    static const char letters[] = "bfnrt\"\\/", meanings[] = "\b\f\n\r\t\"\\/";
    uint32_t c = 0xfffd;

    if (s->size == 0)
        return NO_CHARACTER;
    if (level == 0) {
        int size = utf8_decode(*s, &c);

        *s = slice_skip(*s, MAX(size, 1));
        return size > 0 ? c : 0xfffd;
    }
    if ((c = take_at_level(s, level - 1)) != '\\')
        return c == '"' ? NO_CHARACTER : c;
    if ((c = take_at_level(s, level - 1)) != 'u') {
        const char *known = c > 0 && c < 0x80 ? strchr(letters, (int)c) : NULL;

        return known ? (uint8_t)meanings[known - letters] : NO_CHARACTER;
    }
    if ((c = take_code_unit(s, level - 1)) < 0xd800 || c > 0xdfff)
        return c;

    Slice rest = *s;
    uint32_t low = c < 0xdc00 && take_at_level(&rest, level - 1) == '\\' &&
                           take_at_level(&rest, level - 1) == 'u'
                       ? take_code_unit(&rest, level - 1)
                       : 0;
    if (low < 0xdc00 || low > 0xdfff)
        return 0xfffd;
    *s = rest;
    return 0x10000 + ((c - 0xd800) << 10) + (low - 0xdc00);
}

static void try_at(MaskSearch *search, size_t start, const MaskedSecret *secret) {
    const MaskHit *last =
        search->hits.size > 0 ? (const MaskHit *)(search->hits.data + search->hits.size) - 1 : NULL;

    if (last && last->secret == secret && start == last->start)
        return;
    for (int level = search->is_json; level <= LEVELS; level++) {
        Slice rest = slice_skip(search->text, start), wanted = {secret->value, secret->size};
        bool is_same = true;

        while (is_same && wanted.size > 0)
            is_same = take_at_level(&rest, level) == take_at_level(&wanted, 0);
        if (!is_same)
            continue;

        MaskHit hit = {start, search->text.size - rest.size, secret};
        /* A secret such as "aaaa…" matches at every byte of a run. */
        if (last && last->secret == secret && start > last->start && start < last->end)
            ((MaskHit *)last)->end = MAX(last->end, hit.end);
        else
            buffer_append(&search->hits, (Slice){(char *)&hit, sizeof hit});
        return;
    }
}

static void find_unescaped(MaskSearch *search) {
    const Mask *m = search->mask;

    for (size_t at = 0; at + GRAM <= search->text.size; at += STRIDE) {
        const char *gram = search->text.data + at;
        uint32_t hash = hash_gram(gram);

        if (!(m->grams[hash / 8] & 1 << hash % 8))
            continue;
        for (const MaskedSecret *s = m->secrets; s < m->secrets + m->count; s++)
            for (size_t i = MIN(STRIDE, at + 1); i-- > 0;)
                if (memcmp(s->value + i, gram, GRAM) == 0 &&
                    slice_starts_with(slice_skip(search->text, at - i), (Slice){s->value, s->size}))
                    try_at(search, at - i, s);
    }
}

/* Tries each place in a secret where `c` could be its first escaped character. */
static void try_escape(MaskSearch *search, size_t at, uint32_t c) {
    const Mask *m = search->mask;
    char bytes[4];

    if (c == NO_CHARACTER || utf8_encode(c, bytes) == 0 || !m->has_byte[(uint8_t)bytes[0]])
        return;
    for (const MaskedSecret *s = m->secrets; s < m->secrets + m->count; s++)
        for (const char *in = s->value; (in = memchr(in, bytes[0], s->value + s->size - in));
             in++) {
            size_t before = (size_t)(in - s->value);

            if (before <= at && memcmp(search->text.data + at - before, s->value, before) == 0)
                try_at(search, at - before, s);
        }
}

/* Returns the size of an escape that can be in no secret, or else 0. Most are like that. */
static size_t size_if_harmless(const Mask *m, Slice escape) {
    if (escape.size < 6)
        return 0;
    if (escape.data[1] == 'u')
        return !m->has_wide_character && (escape.data[2] != '0' || escape.data[3] != '0') ? 6 : 0;

    char c = escape.data[1];
    return (c == 'n' && !m->has_byte['\n']) || (c == '"' && !m->has_byte['"']) ? 2 : 0;
}

static void find_escaped(MaskSearch *search) {
    for (Slice rest = search->text; rest.size > 0;) {
        const char *found = rest.data[0] == '\\' ? rest.data : memchr(rest.data, '\\', rest.size);

        if (!found)
            return;
        rest = slice_skip(rest, (size_t)(found - rest.data));

        size_t at = search->text.size - rest.size, size = size_if_harmless(search->mask, rest);
        uint32_t c = '\\';
        for (int level = 1; size == 0 && level <= LEVELS && c == '\\'; level++)
            try_escape(search, at, c = take_at_level(&(Slice){rest.data, rest.size}, level));
        rest = slice_skip(rest, search->is_json ? size ?: 2 : 1);
    }
}

static int compare_hits(const void *first, const void *second) {
    const MaskHit *a = first, *b = second;

    return a->start != b->start ? (a->start > b->start) - (a->start < b->start)
                                : (a->end < b->end) - (a->end > b->end);
}

/* Where a walk through the JSON has got to. It only moves forward. */
typedef struct MaskWalk {
    Slice rest, inside;
} MaskWalk;

typedef enum HitPlace { HIT_IN_STRING, HIT_IN_ESCAPE, HIT_OUTSIDE } HitPlace;

static HitPlace walk_to(MaskWalk *w, const char *at) {
    for (Slice before, string; !w->inside.data || w->inside.data + w->inside.size <= at;
         w->inside = jtext_inside(string)) {
        MaskWalk earlier = *w;

        if (!(string = jtext_take_string(&w->rest, &before)).data || string.data >= at) {
            *w = earlier;
            return HIT_OUTSIDE;
        }
    }
    for (const char *escape;
         w->inside.data < at && (escape = memchr(w->inside.data, '\\', at - w->inside.data));) {
        w->inside = slice_skip(w->inside, (size_t)(escape - w->inside.data));
        jtext_take_character(&w->inside);
    }
    if (w->inside.data > at)
        return HIT_IN_ESCAPE;
    w->inside = slice_skip(w->inside, (size_t)(at - w->inside.data));
    return HIT_IN_STRING;
}

/* A secret of digits may come as a number, which then becomes a string. */
static bool widen_to_number(MaskHit *hit, Slice text, size_t done) {
    static const char digits[] = "0123456789+-.eE";

    if (strspn(hit->secret->value, digits) < hit->secret->size)
        return false;
    while (hit->start > done && strchr(digits, text.data[hit->start - 1]))
        hit->start--;
    while (hit->end < text.size && strchr(digits, text.data[hit->end]))
        hit->end++;
    return true;
}

static bool write_hits(Buffer *out, MaskSearch *search) {
    MaskHit *hits = (MaskHit *)search->hits.data;
    size_t n = search->hits.size / sizeof *hits, done = 0;
    MaskWalk walk = {search->text};

    qsort(hits, n, sizeof *hits, compare_hits);
    for (MaskHit *hit = hits; hit < hits + n; hit++) {
        HitPlace place = search->is_json && hit->start >= done
                             ? walk_to(&walk, search->text.data + hit->start)
                             : HIT_IN_STRING;
        const char *quote = place == HIT_OUTSIDE ? "\"" : "";

        if (place == HIT_IN_ESCAPE ||
            (place == HIT_OUTSIDE && !widen_to_number(hit, search->text, done)))
            continue;
        if (hit->start >= done) {
            buffer_append(out, slice_skip(slice_head(search->text, hit->start), done));
            buffer_printf(out, "%s" MASK_MARKER "%s]%s", quote, hit->secret->name, quote);
        }
        done = MAX(done, hit->end);
    }
    if (done > 0)
        buffer_append(out, slice_skip(search->text, done));
    return done > 0;
}

static void search_text(MaskSearch *search) {
    find_unescaped(search);
    find_escaped(search);
}

bool mask_write(Buffer *out, const Mask *mask, Slice text, bool is_json) {
    MaskSearch search = {mask, text, is_json};

    if (!mask || text.size < MASK_SIZE_MIN)
        return false;
    search_text(&search);

    bool has_any = search.hits.failed || (search.hits.size > 0 && write_hits(out, &search));
    out->failed |= search.hits.failed;
    buffer_clear(&search.hits);
    return has_any;
}

void mask_overwrite(const Mask *mask, char *text, size_t size) {
    MaskSearch search = {mask, {text, size}};

    if (!mask || size == 0)
        return;
    search_text(&search);
    for (size_t i = 0; i < search.hits.size / sizeof(MaskHit); i++) {
        const MaskHit *hit = (const MaskHit *)search.hits.data + i;

        memset(text + hit->start, '*', hit->end - hit->start);
    }
    buffer_clear(&search.hits);
    for (const MaskedSecret *s = mask->secrets; s < mask->secrets + mask->count; s++)
        text_mask(text, size, (Slice){s->value, s->size});
}

bool mask_marker_is_in(Slice json) {
    static MaskedSecret markers[] = {{.value = MASK_MARKER, .size = sizeof MASK_MARKER - 1},
                                     {.value = JSON_CUT_MARK, .size = sizeof JSON_CUT_MARK - 1}};
    static Mask mask = {markers};
    MaskSearch search = {&mask, json, true};

    for (; mask.count < ELEMENTSOF(markers); mask.count++)
        index_secret(&mask, slice_of(markers[mask.count].value));
    search_text(&search);

    bool has_any = search.hits.size > 0 || search.hits.failed;
    buffer_clear(&search.hits);
    return has_any;
}
