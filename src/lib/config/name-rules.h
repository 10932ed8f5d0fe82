/* Globs that say which tools, prompts or resources may be used, and patterns that say by whom. */
#pragma once

#include "lib/auth/user.h"
#include "lib/config/document.h"

/* A zeroed one allows everything. */
typedef struct NameRules {
    char **allow, **deny;
    bool only_allowed; /* so that an empty `allow` allows nothing */
} NameRules;

/* For tables of settings. `field` is a NameRules. */
void name_rules_read(Document *d, const char *key, Slice value, void *field);

/* The same for a key that other programs' files have too, with values that mean nothing here. */
void name_rules_read_or_pass(Document *d, const char *key, Slice value, void *field);

void name_rules_clear(NameRules *rules);
bool name_rules_equal(const NameRules *a, const NameRules *b);

static inline bool name_rules_restrict(const NameRules *rules) {
    return rules->only_allowed || rules->deny;
}

#define RULED_NAME_MAX 512
#define RULED_URI_MAX 4096

/* A name as it is, and as a careless server might take it. */
typedef struct RuledName {
    char exact[RULED_URI_MAX + 1], loose[RULED_URI_MAX + 1];
    char normal[RULED_URI_MAX + 8]; /* of a URI; otherwise empty */
} RuledName;

/* Each takes a JSON value. False for one that could mean too many things, which no rule allows. */
bool ruled_name_read(Slice value, RuledName *name);
bool ruled_uri_read(Slice value, RuledName *name);

/* The first glob of each list that fits, or NULL. */
const char *name_rules_find_allow(const NameRules *rules, const RuledName *name);
const char *name_rules_find_deny(const NameRules *rules, const RuledName *name);

bool name_rules_allow(const NameRules *rules, const RuledName *name);

/* For lists of globs and of users' patterns. Each returns the mistake, if any. */
const char *glob_check(const char *item);
const char *user_pattern_check(const char *item);

/* The first that fits, or NULL. */
const char *user_patterns_find(char *const *patterns, const Caller *caller);

/* The scopes that the patterns name outright, with spaces between: any would let a caller in. */
void user_patterns_write_scopes(Buffer *out, char *const *patterns);
