/*
 * A configuration file as people save it: JSON with comments, trailing commas, any line ends and
 * any byte order mark.
 *
 * Those liberties are blanked out in place, so a value is just a slice of the text, and its address
 * gives the line and column for a report. Readers report a mistake and go on, so that one run finds
 * them all; whether a file is usable is told by the count in the Report.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/log.h"

typedef struct Report {
    unsigned n_errors, n_warnings;
    bool hide_warnings, hide_errors;
    bool is_for_start;        /* with nothing to fall back on, an unsafe key costs only its entry */
    bool hides_homes;         /* that daemon cannot see /home and /root */
    char *const *environment; /* of the daemon that the files are for, if that is not ours */
} Report;

typedef struct Document {
    const char *path;
    Report *report;
    Buffer text;
    Slice root;
    char **secrets;     /* NAME=VALUE, for ${NAME} only */
    const char *server; /* named in reports while it is being read */
    bool per_process;   /* while reading a value in which ${process.id} and the like may stand */
    bool muted;         /* while reading again what has been reported on */

    /* While reading an entry with a URL. */
    char **callers_variables; /* whose values are known only when a process starts */
    bool in_header;           /* where ${user.NAME} may stand too */
    bool is_lenient;          /* an error counts as a warning, and sets the next */
    bool has_fault;           /* the entry is not to be served */
    bool has_unsafe_key;      /* that is why */
} Document;

/* Says whether the file holds a JSON object. The document must be cleared either way. */
bool document_load(Document *d, const char *path, Report *report);

/* The same, for the bytes of a file that someone else has read. */
bool document_parse(Document *d, const char *path, Slice bytes, Report *report);
void document_clear(Document *d);

#define DOCUMENT_MAX (4 * MIB)

int document_read_file(const char *path, size_t limit, Buffer *bytes);

/* Of the .env file that goes with a pool file. NULL without memory. */
char *document_secrets_path(const char *path);

/* Turns a file's bytes into UTF-8 with no byte order mark, and no CR alone as a line end. */
int document_decode(Slice bytes, Buffer *text);

static inline char *const *document_environment(const Document *d) {
    return d->report->environment ?: environ;
}

void document_report(Document *d, int priority, Slice at, const char *format, ...)
    PRINTF_LIKE(4, 5);

#define document_error(d, at, ...) document_report(d, LOG_ERR, at, __VA_ARGS__)
/* For a key that is not safe to ignore. It is an error in an entry with a URL too. */
#define LOG_UNSAFE LOG_CRIT
#define document_warning(d, at, ...) document_report(d, LOG_WARNING, at, __VA_ARGS__)

/* Reports a failed allocation. Returns `succeeded`. */
bool document_allocated(Document *d, bool succeeded);

/* The content of a string, or a number or boolean as it was written. NULL after a report. */
char *document_text(Document *d, const char *name, Slice value);

typedef struct ConfigMember {
    char *key;
    Slice place, value;
} ConfigMember;

/* Steps through an object, and reports keys that are given twice. */
typedef struct ConfigMembers {
    Document *document;
    Slice rest;
    void *keys; /* a tree of tsearch(3) */
} ConfigMembers;

/* Reports a value that is not an object, and then has no members. */
ConfigMembers members_of(Document *d, const char *name, Slice object);
bool members_next(ConfigMembers *members, ConfigMember *member);
void members_clear(ConfigMembers *members);

#define AUTO_MEMBERS CLEANUP(members_clear)
