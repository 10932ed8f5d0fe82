/*
 * A configuration file, parsed leniently: JSON with comments, trailing commas, any line endings and
 * any byte order mark.
 *
 * Those extensions are blanked out in place, so a value is just a slice of the text, and its
 * address gives the line and column for a diagnostic. Readers report an error and continue, so that
 * one run finds all errors. The error count in the Report tells whether the file is usable.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/log.h"

typedef struct Report {
    unsigned n_errors, n_warnings;
    bool hide_warnings, hide_errors;
    bool is_for_start;        /* no old config to keep, so an unsafe key skips only its entry */
    bool hides_homes;         /* the daemon cannot see /home and /root */
    char *const *environment; /* of the daemon that the files are for; NULL for our own */
    char **
        *unset; /* if not NULL, a variable that is not set is listed here, and gets a placeholder */
} Report;

typedef struct Document {
    const char *path;
    Report *report;
    Buffer text;
    Slice root;
    char **secrets;       /* NAME=VALUE, for ${NAME} only */
    const char *server;   /* the entry being read, named in diagnostics */
    bool per_process;     /* while reading a value that may contain ${process.id} and the like */
    bool in_rule;         /* while reading a value that may contain ${caller} */
    char ***used_secrets; /* if set, gets NAME=VALUE for each expanded variable named as a secret */
    bool muted;           /* while rereading something that was already reported on */

    /* Set while reading an entry with a URL. */
    char **callers_variables; /* per-caller variables, known only when a process starts */
    bool in_header;           /* ${user.NAME} is allowed here too */
    bool is_lenient;          /* an error counts as a warning, and sets `has_fault` */
    bool has_fault;           /* the entry will be skipped */
    bool has_unsafe_key;      /* it is skipped because of an unsafe key */
} Document;

/* Returns true if the file holds a JSON object. The document must be cleared even on failure. */
bool document_load(Document *d, const char *path, Report *report);

/* Like document_load(), for a file that has already been read. */
bool document_parse(Document *d, const char *path, Slice bytes, Report *report);
void document_clear(Document *d);

#define DOCUMENT_MAX (4 * MIB)

int document_read_file(const char *path, size_t limit, Buffer *bytes);

/* Returns the path of the .env file that goes with a pool file, or NULL if out of memory. */
char *document_secrets_path(const char *path);

/* Converts a file's bytes to UTF-8, drops any byte order mark, and turns a lone CR into LF. */
int document_decode(Slice bytes, Buffer *text);

static inline char *const *document_environment(const Document *d) {
    return d->report->environment ?: environ;
}

void document_report(Document *d, int priority, Slice at, const char *format, ...)
    PRINTF_LIKE(4, 5);

#define document_error(d, at, ...) document_report(d, LOG_ERR, at, __VA_ARGS__)
/* Priority for a key that is not safe to ignore. It is an error even in an entry with a URL. */
#define LOG_UNSAFE LOG_CRIT
#define document_warning(d, at, ...) document_report(d, LOG_WARNING, at, __VA_ARGS__)

/* Reports out of memory unless `succeeded`. Returns `succeeded`. */
bool document_allocated(Document *d, bool succeeded);

/*
 * Returns a copy of a string's content, or of a number or boolean as written. Returns NULL after
 * reporting an error.
 */
char *document_text(Document *d, const char *name, Slice value);

typedef struct ConfigMember {
    char *key;
    Slice place, value;
} ConfigMember;

/* Iterates over an object, and reports duplicate keys. */
typedef struct ConfigMembers {
    Document *document;
    Slice rest;
    void *keys; /* a tsearch(3) tree */
} ConfigMembers;

/* If the value is not an object, reports an error and returns an empty iterator. */
ConfigMembers members_of(Document *d, const char *name, Slice object);
bool members_next(ConfigMembers *members, ConfigMember *member);
void members_clear(ConfigMembers *members);

#define AUTO_MEMBERS CLEANUP(members_clear)
