/*
 * One item of sandbox.secrets: whose key goes where. It travels as a line of words,
 * "VARIABLE header|parameter NAME HOST...", none of which can hold a space.
 */
#pragma once

#include "base/buffer.h"

/* A shorter key would be found in any text, and so is not looked for. */
#define SECRET_SIZE_MIN 6

typedef struct SecretRule {
    const char *variable;
    bool is_parameter; /* of the URL's query; otherwise `name` is that of a header */
    const char *name;
    char **hosts; /* see host-list.h */
    char **words; /* holds the others, after secret_rule_parse() */
} SecretRule;

void secret_rule_write(Buffer *out, const SecretRule *rule);

/* Fills a zeroed one, which must be cleared either way. */
bool secret_rule_parse(const char *line, SecretRule *rule);
void secret_rule_clear(SecretRule *rule);

/* Whether one of those lines is for the variable of "NAME=VALUE". */
bool secret_rules_cover(char *const *lines, const char *assignment);
int secret_rules_list_hosts(char *const *lines, char ***hosts);

/*
 * What a server gets in the place of a key. Servers check a key's prefix, length and alphabet, so
 * it has those, and nothing else of the key. It is the same at each start, since servers store it.
 */
void secret_write_placeholder(Buffer *out, Slice variable, Slice key);
