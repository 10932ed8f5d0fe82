/* Tables of settings, which drive parsing, defaults and suggestions, and the common value types. */
#pragma once

#include "lib/config/document.h"

/* Stores the value in the field, or reports why not. */
typedef void (*SettingRead)(Document *d, const char *key, Slice value, void *field);

/* A table ends with an entry that has no key. */
typedef struct Setting {
    const char *key;
    SettingRead read; /* NULL if the caller deals with the key */
    size_t offset;
    const char *default_json; /* NULL for a zeroed field */
    bool restricts; /* going without it could let more in, so a near miss of its key is an error */
} Setting;

#define RESTRICTS true

void settings_apply_defaults(Document *d, const Setting *table, void *target);

/* Reports keys that are not in the table. */
void settings_read(Document *d, const Setting *table, const char *name, Slice object, void *target);

/* The same, for an object that clients read too. Their members are passed over in silence. */
typedef bool (*SettingIsForeign)(const ConfigMember *member);
void settings_read_among(Document *d, const Setting *table, const char *name, Slice object,
                         void *target, SettingIsForeign is_foreign);

/* The key of a setting that restricts, if `written` is that or a near miss of it; or NULL. */
const char *settings_find_restriction(const Setting *table, const char *written);
/* The same for another product's word for one, such as "allowedUsers" or "authentication". */
const char *settings_find_namesake(const Setting *table, const char *written);
bool settings_have(const Setting *table, const char *key);

/* So that a reload can say what has changed: KEY=DIGEST for each setting that is given. */
void settings_take_digests(const Setting *table, Slice object, char ***digests);
void settings_write_changed(Buffer *out, char *const *old_digests, char *const *new_digests);

/* For where going without a misspelt key would let more in. */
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

/* As setting_text(), in a file that servers can read. It warns of one that is written out. */
void setting_own_secret(Document *d, const char *key, Slice value, void *field);

/* Changes a list of NAME=VALUE. */
void setting_env(Document *d, const char *key, Slice value, void *field);

bool duration_parse(const char *text, usec_t *duration);
bool size_parse(const char *text, size_t *size);

/* The place of the value among the choices, which end with NULL; or -1 after a report. */
int setting_choose(Document *d, const char *key, Slice value, const char *const *choices);

/* Checks one item of a list. Returns the mistake, if any. */
typedef const char *(*SettingItemCheck)(const char *item);

/* Replaces *list with the expanded items of an array. `check` may be NULL. */
void setting_list(Document *d, const char *key, Slice value, SettingItemCheck check, char ***list);

/* The same, and a string stands for a list of one. */
void setting_one_or_list(Document *d, const char *key, Slice value, SettingItemCheck check,
                         char ***list);

/* That, with any item allowed. */
void setting_words(Document *d, const char *key, Slice value, void *field);
