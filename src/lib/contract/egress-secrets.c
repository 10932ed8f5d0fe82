#include "lib/contract/egress.h"

#include <ctype.h>
#include <errno.h>

#include "lib/base/strv.h"

#define PARAMETER "parameter"
#define FIRST_HOST_WORD 3

#define PREFIX_SIZE_MAX 14
#define NAME_PART_SIZE 8
#define TELLTALE "PLACEHOLDER"

void secret_rule_write(Buffer *out, const SecretRule *rule) {
    buffer_printf(out, "%s %s %s", rule->variable, rule->is_parameter ? PARAMETER : "header",
                  rule->name);
    for (char **host = rule->hosts; host && *host; host++)
        buffer_printf(out, " %s", *host);
}

bool secret_rule_parse(const char *line, SecretRule *rule) {
    for (Slice rest = slice_of(line), word; rest.size > 0;) {
        slice_split(&rest, ' ', &word);
        if (strv_push(&rule->words, word) < 0)
            return false;
    }
    if (!rule->words || strv_length(rule->words) <= FIRST_HOST_WORD)
        return false;
    rule->variable = rule->words[0];
    rule->is_parameter = strcmp(rule->words[1], PARAMETER) == 0;
    rule->name = rule->words[2];
    rule->hosts = rule->words + FIRST_HOST_WORD;
    return true;
}

void secret_rule_clear(SecretRule *rule) {
    strv_clear(&rule->words);
    *rule = (SecretRule){0};
}

bool secret_rules_cover(char *const *lines, const char *assignment) {
    Slice name = {assignment, strcspn(assignment, "=")};

    for (; lines && *lines; lines++)
        if (slice_equal(name, (Slice){*lines, strcspn(*lines, " ")}))
            return true;
    return false;
}

int secret_rules_list_hosts(char *const *lines, char ***hosts) {
    for (; lines && *lines; lines++) {
        CLEANUP(secret_rule_clear) SecretRule rule = {0};

        if (!secret_rule_parse(*lines, &rule) || strv_extend(hosts, rule.hosts) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool is_hexadecimal(Slice text) {
    for (size_t i = 0; i < text.size; i++)
        if (!isxdigit((unsigned char)text.data[i]) && text.data[i] != '-')
            return false;
    return true;
}

/* A prefix such as "ghp_", "sk-ant-api03-" or "AIza": lower-case words, at most half of the key. */
static size_t measure_prefix(Slice key) {
    size_t size = slice_starts_with(key, SLICE("AIza")) ? strlen("AIza") : 0;

    for (size_t i = 0; i < MIN(key.size / 2, PREFIX_SIZE_MAX); i++) {
        char c = key.data[i];

        if (c == '_' || c == '-' || c == '.')
            size = i + 1;
        else if (!islower((unsigned char)c) && !(size > 0 && i > size && char_is_digit(c)))
            break;
    }
    return is_hexadecimal(key) ? 0 : size;
}

void secret_write_placeholder(Buffer *out, Slice variable, Slice key) {
    Slice prefix = slice_take(&key, measure_prefix(key));
    bool is_hex = is_hexadecimal(key);
    Slice telltale =
        is_hex || key.size < strlen(TELLTALE) + NAME_PART_SIZE ? SLICE_NONE : SLICE(TELLTALE);
    uint32_t state = 0;

    /* Seed with the variable's name, so that keys of one shape get different placeholders. */
    for (size_t i = 0; i < variable.size; i++)
        state = state * 31 + (uint8_t)variable.data[i];
    buffer_append(out, prefix);
    buffer_append(out, telltale);
    for (size_t i = telltale.size; i < key.size; i++) {
        state = state * 1103515245 + 12345;
        buffer_append_char(out,
                           is_hex && key.data[i] == '-' ? '-' : "0123456789abcdef"[state >> 28]);
    }
}
