#include "lib/base/regex.h"

#include <ctype.h>
#include <errno.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define HEAP_KIB_MAX (32 * 1024)

/* Callouts double the time of a usual match. In a short text, a few backtracks need no counting. */
#define SHORT_SIZE_MAX 128
#define SHORT_BACKTRACKS_MAX 32

struct Regex {
    pcre2_code *code, *uncounted; /* the latter may be NULL */
    bool is_whole;
};

typedef struct RegexWork {
    size_t *budget, position;
} RegexWork;

/* Kept, since PCRE2 would allocate its 20 KiB of frames anew for each match. */
static pcre2_match_data *match;
static pcre2_match_context *context;

int regex_compile(const char *pattern, bool is_whole, Regex **regex, Buffer *fault) {
    uint32_t options =
        PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C | (is_whole ? PCRE2_ANCHORED | PCRE2_ENDANCHORED : 0);
    AUTO_FREE Regex *r = malloc(sizeof *r);
    PCRE2_UCHAR message[128];
    PCRE2_SIZE offset;
    int error;

    if (!r)
        return -ENOMEM;
    if (fault && strchr(pattern, '\b')) {
        buffer_printf(fault, "it has a backspace; in JSON, a word boundary is \\\\b");
        return -EINVAL;
    }
    *r = (Regex){.code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                       options | PCRE2_AUTO_CALLOUT, &error, &offset, NULL),
                 .is_whole = is_whole};
    if (r->code && is_whole)
        r->uncounted = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, options, &error,
                                     &offset, NULL);
    if (r->code) {
        *regex = TAKE_PTR(r);
        return 0;
    }
    if (fault && pcre2_get_error_message(error, message, sizeof message) > 0)
        buffer_append(fault, slice_of((const char *)message));
    return -EINVAL;
}

void regex_free(Regex **regex) {
    if (*regex) {
        pcre2_code_free((*regex)->code);
        pcre2_code_free((*regex)->uncounted);
    }
    free(TAKE_PTR(*regex));
}

void regex_write_literal(Buffer *pattern, Slice text) {
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];

        if (c < 0x80 && !isalnum(c))
            buffer_append_char(pattern, '\\');
        buffer_append_char(pattern, (char)c);
    }
}

static int charge(pcre2_callout_block *step, void *work) {
    RegexWork *w = work;
    size_t at = step->current_position;
    size_t cost = REGEX_STEP + (at > w->position ? at - w->position : 0);

    w->position = at;
    *w->budget -= MIN(cost, *w->budget);
    return *w->budget > 0 ? 0 : PCRE2_ERROR_CALLOUT;
}

static int match_within(const pcre2_code *code, uint32_t limit, Slice text, size_t from,
                        uint32_t options) {
    pcre2_set_match_limit(context, limit);
    return pcre2_match(code, (PCRE2_SPTR)(text.data ?: ""), text.size, from,
                       PCRE2_NO_UTF_CHECK | options, match, context);
}

int regex_find(const Regex *regex, Slice text, size_t from, size_t *budget, Slice *found) {
    RegexWork work = {budget, from};

    match = match ?: pcre2_match_data_create(1, NULL);
    context = context ?: pcre2_match_context_create(NULL);
    if (!match || !context || *budget == 0)
        return -E2BIG;
    pcre2_set_callout(context, charge, &work);
    pcre2_set_heap_limit(context, HEAP_KIB_MAX);

    int r = PCRE2_ERROR_MATCHLIMIT;
    if (regex->uncounted && text.size <= SHORT_SIZE_MAX) {
        *budget -= MIN(REGEX_STEP + text.size, *budget);
        r = match_within(regex->uncounted, SHORT_BACKTRACKS_MAX, text, from, 0);
    }
    if (r == PCRE2_ERROR_MATCHLIMIT)
        r = match_within(regex->code, UINT32_MAX, text, from, regex->is_whole ? 0 : PCRE2_NOTEMPTY);
    if (r < 0)
        return r == PCRE2_ERROR_NOMATCH ? 0 : -E2BIG;

    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(match);
    if (found)
        *found = slice_skip(slice_head(text, ends[1]), ends[0]);
    return 1;
}
