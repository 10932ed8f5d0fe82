#include "lib/config/ruling.h"

#include <fnmatch.h>
#include <math.h>
#include <stdio.h>

#include "lib/base/strv.h"
#include "lib/config/expand.h"
#include "lib/json/json-text.h"

/* The work that the regular expressions of one rule may do for a call; and of all, in shares. */
#define STEPS_MIN 32768
#define STEPS_PER_BYTE 16
#define STEPPED_SIZE_MAX (64 * KIB)
#define SCANS_MAX 4
#define SHARES_MAX 4

#define MISSING "is missing"
#define AMBIGUOUS "is given twice, or in another letter case"
#define WRONG_TYPE "is of another type"
#define TOO_MUCH_WORK "is too much work to check"

typedef struct Judge {
    Slice user;
    size_t budget;
    Buffer content, wanted; /* storage */
} Judge;

static bool read_number(Slice value, long double *number) {
    char text[64];

    if (!jtext_is_number(value) || value.size >= sizeof text)
        return false;
    snprintf(text, sizeof text, "%.*s", SLICE_ARGS(value));
    *number = strtold(text, NULL);
    return isfinite((double)*number);
}

static bool passes_as_number(const ArgumentTest *test, Slice value) {
    long double given, wanted;

    if (!read_number(value, &given) || !read_number(slice_of(test->text), &wanted))
        return false;
    return test->kind == TEST_MIN   ? given >= wanted
           : test->kind == TEST_MAX ? given <= wanted
                                    : given == wanted;
}

/* Returns the next segment that is not empty or ".". */
static Slice take_segment(Slice *path) {
    for (Slice segment; path->size > 0;) {
        slice_split(path, '/', &segment);
        if (segment.size > 0 && !slice_is(segment, "."))
            return segment;
    }
    return SLICE_NONE;
}

/* Servers trim paths, strip their quotes, and decode them as URLs. */
static bool may_lead_up(Slice segment) {
    size_t n_dots = 0, n_others = 0;

    for (size_t i = 0; i < segment.size; i++) {
        Slice escape = slice_head(slice_skip(segment, i), 3);
        char c = segment.data[i];

        if (c == '\\' ||
            (c == '%' && (slice_is_nocase(escape, "%2e") || slice_is_nocase(escape, "%2f") ||
                          slice_is_nocase(escape, "%5c"))))
            return true;
        n_dots += c == '.';
        n_others +=
            c != '.' && c != '"' && c != '\'' && (unsigned char)c > ' ' && (unsigned char)c < 0x80;
    }
    return n_dots == 2 && n_others == 0 && memmem(segment.data, segment.size, "..", 2);
}

static bool is_under(Slice path, Slice dir) {
    if (path.size == 0 || (path.data[0] == '/') != (dir.data[0] == '/') || path.data[0] == '~')
        return false;
    for (Slice wanted; (wanted = take_segment(&dir)).data;)
        if (!slice_equal(take_segment(&path), wanted) || may_lead_up(wanted))
            return false;
    for (Slice segment; (segment = take_segment(&path)).data;)
        if (may_lead_up(segment))
            return false;
    return true;
}

/* Otherwise "ann/x" would get a directory within ann's, and "." all of them. */
static bool is_one_segment(Slice name) {
    return name.size > 0 && !memchr(name.data, '/', name.size) && !slice_is(name, ".");
}

/* Returns 1, 0, or a negative errno. */
static int passes_as_text(Judge *j, const ArgumentTest *test, Slice text) {
    bool is_regex = test->kind == TEST_GLOB || test->kind == TEST_MATCHES;
    CLEANUP(regex_free) Regex *own = NULL;
    Slice wanted = slice_of(test->text);

    if (test->has_caller) {
        buffer_reset(&j->wanted);
        rule_text_write(&j->wanted, test->text, j->user, is_regex);
        wanted = buffer_slice(&j->wanted);
        if (j->wanted.failed || (is_regex && regex_compile(wanted.data, true, &own, NULL) < 0))
            return 0;
    }
    if (is_regex)
        return own || test->regex ? regex_find(own ?: test->regex, text, 0, &j->budget, NULL) : 0;
    if (test->kind == TEST_UNDER)
        return wanted.size > 0 && (!test->has_caller || is_one_segment(j->user)) &&
               is_under(text, wanted);
    return slice_equal(text, wanted);
}

/* Absent if servers differ on it: those in C stop at a NUL, and lone surrogates are undefined. */
static Slice read_string(Judge *j, Slice value) {
    if (!memchr(value.data, '\\', value.size))
        return jtext_inside(value);
    buffer_reset(&j->content);
    if (!jtext_write_content(&j->content, value) || j->content.failed ||
        memchr(j->content.data, '\0', j->content.size))
        return SLICE_NONE;
    return buffer_slice(&j->content);
}

static const char *test_value(Judge *j, const ArgumentCheck *check, Slice value) {
    static const char *const faults[TEST_KINDS] = {
        "is not the allowed value",
        "is none of the allowed values",
        "does not fit the allowed pattern",
        "does not match the allowed pattern",
        "is not a plain path that begins with the allowed directory",
        "is too small",
        "is too large"};
    Slice text = jtext_is_string(value) ? read_string(j, value) : SLICE_NONE;
    unsigned present = 0, passed = 0, had_type = 0;

    if (jtext_is_string(value) && !text.data)
        return "holds a NUL or half a surrogate pair";
    for (const ArgumentTest *t = check->tests; t < check->tests + check->n_tests; t++) {
        bool is_number = !t->is_string && jtext_is_number(slice_of(t->text));
        unsigned bit = 1U << t->kind;

        present |= bit;
        if ((passed & bit) || t->is_string != jtext_is_string(value) ||
            is_number != jtext_is_number(value))
            continue;

        int r = t->is_string ? passes_as_text(j, t, text)
                : is_number  ? passes_as_number(t, value)
                             : slice_is(value, t->text);
        if (r < 0)
            return TOO_MUCH_WORK;
        had_type |= bit;
        passed |= r > 0 ? bit : 0;
    }
    if (present == passed)
        return present ? NULL : WRONG_TYPE;

    int kind = __builtin_ctz(present & ~passed);
    return had_type & 1U << kind ? faults[kind] : WRONG_TYPE;
}

/* `path` is what is left of the check's. Returns how the value fails, or NULL. */
/* NOLINTNEXTLINE(misc-no-recursion): a path has few parts. */
static const char *test_path(Judge *j, const ArgumentCheck *check, Slice path, Slice value) {
    const char *fault = NULL;
    bool is_ambiguous = false;
    Slice key;

    if (path.size == 0)
        return test_value(j, check, value);
    slice_split(&path, '.', &key);
    if (!(slice_is(key, "*") ? jtext_is_array(value) : jtext_is_object(value)))
        return WRONG_TYPE;
    if (jtext_is_array(value)) {
        for (Slice rest = jtext_inside(value), item;
             !fault && (item = jtext_take_token(&rest)).data;)
            fault = test_path(j, check, path, item);
        return fault;
    }

    Slice member = jtext_find_only(value, key, &is_ambiguous);
    if (is_ambiguous || !member.data)
        return is_ambiguous ? AMBIGUOUS : check->is_optional ? NULL : MISSING;
    return test_path(j, check, path, member);
}

/* Returns true if the rule applies: it has no `unless`, or an argument fails. */
static bool fails(Judge *j, const CallRule *rule, const RuledCall *call, Ruling *found) {
    for (size_t i = 0; i < rule->n_checks; i++) {
        found->check = &rule->checks[i];
        found->fault = call->is_ambiguous
                           ? AMBIGUOUS
                           : test_path(j, found->check, slice_of(found->check->path),
                                       call->arguments.data ? call->arguments : SLICE("{}"));
        if (found->fault)
            return true;
    }
    return rule->n_checks == 0;
}

bool rule_is_for_caller(const CallRule *rule, const Caller *caller) {
    return (!rule->users || user_patterns_find(rule->users, caller)) &&
           !user_patterns_find(rule->except, caller);
}

/* Like `tools.deny`, in any letter case. Each call pays for this once for each rule. */
static bool glob_fits(const char *glob, const char *name) {
    size_t plain = strcspn(glob, "*?[");

    if (strncasecmp(glob, name, plain) != 0)
        return false;
    if (!glob[plain] || strcmp(glob + plain, "*") == 0)
        return glob[plain] || !name[plain];
    return fnmatch(glob, name, FNM_NOESCAPE | FNM_CASEFOLD) == 0;
}

bool rule_is_for_tool(const CallRule *rule, const NameForms *name, const char *listed_as,
                      ToolHint hint) {
    if (hint < rule->hint)
        return false;
    for (char **glob = rule->tools; name && glob && *glob; glob++)
        if (glob_fits(*glob, name->exact) || glob_fits(*glob, name->loose) ||
            (listed_as && glob_fits(*glob, listed_as)))
            return true;
    return !name || !rule->tools;
}

static size_t share_of_work(size_t size) {
    return (STEPS_MIN + STEPS_PER_BYTE * MIN(size, STEPPED_SIZE_MAX)) * REGEX_STEP +
           SCANS_MAX * size;
}

void rules_judge(const CallRules *rules, const RuledCall *call, Ruling *ruling) {
    size_t size = call->arguments.size;
    size_t left = SHARES_MAX * share_of_work(MAX(size, STEPPED_SIZE_MAX));
    Judge j = {call->caller->user};
    NameForms storage;
    const NameForms *name = ruled_name_read(call->tool, &storage) ? &storage : NULL;

    for (size_t i = 0; i < rules->count && ruling->effect != RULE_DENIES; i++) {
        const CallRule *rule = &rules->all[i];
        Ruling found = {0};

        if (!rule_is_for_tool(rule, name, call->listed_as, TOOL_IS_DESTRUCTIVE) ||
            !rule_is_for_caller(rule, call->caller))
            continue;
        left -= j.budget = MIN(share_of_work(size), left);

        bool applies = fails(&j, rule, call, &found);
        left += j.budget;
        if (!applies)
            continue;
        if (call->hint < rule->hint) {
            ruling->depends_on_hint = true;
            continue;
        }
        if (rule->effect == RULE_ASKS)
            buffer_append(&ruling->asks, (Slice){(const char *)&rule, sizeof(const CallRule *)});
        if (rule->effect <= ruling->effect)
            continue;
        ruling->effect = rule->effect;
        ruling->rule = rule;
        ruling->check = found.check;
        ruling->fault = found.fault;
    }
    if (ruling->asks.failed)
        ruling->effect = RULE_DENIES;
    buffer_clear(&j.content);
    buffer_clear(&j.wanted);
}

void ruling_clear(Ruling *ruling) {
    buffer_clear(&ruling->asks);
}

void ruling_write_reason(Buffer *out, const Ruling *ruling, Slice user) {
    const char *reason = ruling->rule->reason;

    if (reason)
        rule_text_write(out, reason, user, false);
    if (ruling->fault)
        buffer_printf(out, "%sthe argument \"%s\" %s%s", reason ? " (" : "", ruling->check->path,
                      ruling->fault, reason ? ")" : "");
}
