/*
 * Tables of settings, and the common value types. A table drives parsing, defaults and suggestions,
 * and src/reference makes the manual's pages and the JSON Schemas from it.
 */
#pragma once

#include "lib/base/quantity.h"
#include "lib/config/document.h"

/* Stores the value in the field, or reports an error. */
typedef void (*SettingRead)(Document *d, const char *key, Slice value, void *field);

typedef struct Setting Setting;

#define SETTING_TABLES_MAX 2

/* The forms that a value may have. It has one or more of them. */
typedef struct SettingType {
    const char *name;                          /* for the manual, such as "duration" */
    const char *schema;                        /* plain forms: JSON Schemas, with commas between */
    const char *const *choices;                /* one of these strings */
    const struct SettingType *item;            /* a list of these */
    const struct SettingType *value;           /* an object of these, under names of any choice */
    const char *value_name;                    /* what stands for such a name in the manual */
    const Setting *tables[SETTING_TABLES_MAX]; /* an object of these settings */
    char *const *ignored_keys;                 /* which may also have these */
    const struct SettingType *also;            /* any form of this other type */
    const char *title;                         /* gives its settings a section in the manual */
} SettingType;

/*
 * A table ends with an entry that has no key. Each other has a `type` and either `help` or
 * `alias_of`, unless it `is_misplaced`.
 */
struct Setting {
    const char *key;
    SettingRead read; /* NULL if the caller handles the key */
    size_t offset;
    const char *default_json; /* NULL for a zeroed field */
    bool restricts;           /* ignoring it could widen access, so a misspelt key is an error */
    bool is_misplaced;        /* the key is here only to be refused, with advice */

    const SettingType *type;
    const char *help;         /* plain sentences, with `code` in backquotes */
    const char *default_help; /* for a default that `default_json` does not say */
    const char *see;          /* a page in docs/reference */
    const char *heading;      /* begins a group of settings in the manual */
    const char *alias_of;     /* this is another program's name for that key */
};

#define RESTRICTS true

/* For SettingType.schema. A number may also be written as a string, and so as a variable. */
#define SCHEMA_OF(type) "{\"type\": \"" type "\"}"
#define SCHEMA_IS(json) "{\"const\": " json "}"
#define SCHEMA_QUANTITY(type, units) \
    "{\"type\": \"" type "\", \"minimum\": 0}, " \
    "{\"type\": \"string\", \"pattern\": \"^[0-9][0-9.]* *" units "$|[$][{]\"}"
#define SCHEMA_DURATION SCHEMA_QUANTITY("number", "([smhdSMHD]|ms)?")
#define SCHEMA_SIZE SCHEMA_QUANTITY("number", "[KMGkmg]?")
#define SCHEMA_WORD "{\"type\": [\"string\", \"number\", \"boolean\"]}"

extern const SettingType type_boolean, type_number, type_duration, type_size, type_string;
/* A word is a string, or a number or a boolean as it is written. */
extern const SettingType type_word, type_list, type_one_or_list, type_variables;

void settings_apply_defaults(Document *d, const Setting *table, void *target);

/* Reports keys that are not in the table. */
void settings_read(Document *d, const Setting *table, const char *name, Slice object, void *target);

/* Like settings_read(), for an object that clients read too. Silently skips their members. */
typedef bool (*SettingIsForeign)(const ConfigMember *member);
void settings_read_among(Document *d, const Setting *table, const char *name, Slice object,
                         void *target, SettingIsForeign is_foreign);

/* Returns the key of the restricting setting that `written` equals or misspells, or NULL. */
const char *settings_find_restriction(const Setting *table, const char *written);
/* Likewise for other products' names for such a key, e.g. "allowedUsers" or "authentication". */
const char *settings_find_synonym(const Setting *table, const char *written);
bool settings_have(const Setting *table, const char *key);

/* Records KEY=DIGEST for each setting that is present, so that a reload can list what changed. */
void settings_take_digests(const Setting *table, Slice object, char ***digests);
void settings_write_changed(Buffer *out, char *const *old_digests, char *const *new_digests);

/* Treats every unknown key as an error, for objects where ignoring one would widen access. */
void settings_read_strictly(Document *d, const Setting *table, const char *name, Slice object,
                            void *target);

void setting_bool(Document *d, const char *key, Slice value, void *field);     /* bool */
void setting_count(Document *d, const char *key, Slice value, void *field);    /* unsigned, > 0 */
void setting_number(Document *d, const char *key, Slice value, void *field);   /* unsigned */
void setting_duration(Document *d, const char *key, Slice value, void *field); /* usec_t */
void setting_size(Document *d, const char *key, Slice value, void *field);     /* size_t */
void setting_text(Document *d, const char *key, Slice value, void *field);     /* char * */

/* A uint64_t: a size of 1M or more, or 0 for null. */
void setting_memory(Document *d, const char *key, Slice value, void *field);

/* A uint64_t: a size of 1K or more, which may be beyond 1G. */
void setting_disk_size(Document *d, const char *key, Slice value, void *field);

/* Like setting_text(), for a secret in a file that servers can read. Warns if it is a literal. */
void setting_own_secret(Document *d, const char *key, Slice value, void *field);

/* Merges the object into a list of NAME=VALUE. */
void setting_env(Document *d, const char *key, Slice value, void *field);

bool size_parse(const char *text, size_t *size);

/* Returns the value's index in the NULL-terminated `choices`, or -1 after reporting an error. */
int setting_choose(Document *d, const char *key, Slice value, const char *const *choices);

/* Checks one item of a list. Returns an error message, or NULL. */
typedef const char *(*SettingItemCheck)(const char *item);

/* Replaces *list with the expanded items of an array. `check` may be NULL. */
void setting_list(Document *d, const char *key, Slice value, SettingItemCheck check, char ***list);

/* Like setting_list(), but also accepts a single string. */
void setting_one_or_list(Document *d, const char *key, Slice value, SettingItemCheck check,
                         char ***list);

/* setting_one_or_list() with no check, as a SettingRead callback. */
void setting_words(Document *d, const char *key, Slice value, void *field);
