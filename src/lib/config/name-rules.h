/* Allow and deny globs for tools, prompts and resources, and patterns that match users. */
#pragma once

#include "lib/auth/user.h"
#include "lib/config/settings.h"

/* Zeroed NameRules allow everything. */
typedef struct NameRules {
    char **allow, **deny;
    bool only_allowed; /* so that an empty `allow` allows nothing */
} NameRules;

/* A SettingRead callback. `field` is a NameRules. */
void name_rules_read(Document *d, const char *key, Slice value, void *field);

/*
 * Like name_rules_read(), for a key that other programs' files use with another meaning. Such a
 * value is ignored with a warning.
 */
void name_rules_read_or_pass(Document *d, const char *key, Slice value, void *field);

void name_rules_clear(NameRules *rules);
bool name_rules_equal(const NameRules *a, const NameRules *b);

static inline bool name_rules_restrict(const NameRules *rules) {
    return rules->only_allowed || rules->deny;
}

#define RULED_NAME_MAX 512
#define RULED_URI_MAX 4096

/* A name to check against the rules: exactly as sent, and as a lenient server might read it. */
typedef struct NameForms {
    char exact[RULED_URI_MAX + 1], loose[RULED_URI_MAX + 1];
    char normal[RULED_URI_MAX + 8]; /* a normalized URI; empty for other names */
} NameForms;

/* Each takes a JSON value. Returns false for an ambiguous name, which no rule allows. */
bool ruled_name_read(Slice value, NameForms *name);
bool ruled_uri_read(Slice value, NameForms *name);

/* Return the first glob of the allow or deny list that matches, or NULL. */
const char *name_rules_find_allow(const NameRules *rules, const NameForms *name);
const char *name_rules_find_deny(const NameRules *rules, const NameForms *name);

bool name_rules_allow(const NameRules *rules, const NameForms *name);

/* SettingItemCheck callbacks for globs and user patterns. Return an error message, or NULL. */
const char *glob_check(const char *item);
const char *user_pattern_check(const char *item);

/* Returns the first pattern that matches the caller, or NULL. */
const char *user_patterns_find(char *const *patterns, const Caller *caller);

/* Writes the literal scopes among the patterns, space-separated. Any of them admits a caller. */
void user_patterns_write_scopes(Buffer *out, char *const *patterns);

extern const SettingType type_name_rules;
