/* One order of lib/contract/install.h, while it is being carried out. */
#pragma once

#include "lib/config/package-spec.h"
#include "lib/json/json-tree.h"

/* Within the package during the install, so that lock files have the same paths on every host. */
#define SETTINGS_DIR ".settings"
#define SOURCES_DIR ".sources"

/*
 * A step may either have the registry's credentials, or run a package's code. Once a TRUST_CODE
 * step has run, the directory is untrusted, and no TRUST_CREDENTIALS step may follow.
 */
typedef enum StepTrust { TRUST_NONE, TRUST_CREDENTIALS, TRUST_CODE } StepTrust;

typedef struct InstallTask {
    json_object *order, *result;
    json_object *record; /* the order's "record", or NULL */
    PackageSpec spec;
    char **argv, **secrets;
    char *keeper, *installer; /* the paths of the keeper, and of npm or uv */
    char *draft, *files;      /* `files` is mounted as SANDBOX_PACKAGE */
    usec_t began;

    StepTrust trust;
    bool has_credentials;
    char **env, **options, **read; /* for steps at the current `trust` */
    char **hosts;                  /* the same: those that its settings name, as a host list */
    Buffer output, errors;         /* of the latest step */
} InstallTask;

void install_task_clear(InstallTask *t);

/* Sets the result's error, with secrets masked. Returns false. */
bool install_task_fail(InstallTask *t, const char *format, ...) PRINTF_LIKE(2, 3);
bool install_task_allocated(InstallTask *t, bool succeeded);
void install_task_tell_progress(InstallTask *t, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * install_task_redact_urls() removes the userinfo and secrets from the URLs in `text`.
 * install_task_redact() also masks secrets outside URLs.
 */
void install_task_redact_urls(const InstallTask *t, Buffer *text);
void install_task_redact(const InstallTask *t, Buffer *text);

/* These take a path within the package, and follow no symlink out of it. */
bool install_task_write_file(InstallTask *t, const char *name, Slice content);
bool install_task_read_file(InstallTask *t, const char *name, Buffer *content);
void install_task_remove(InstallTask *t, const char *name);
/* Returns the real path, or NULL if it does not exist or is outside the package. */
char *install_task_locate(const InstallTask *t, const char *name);

/* The order's "before" in ISO 8601 format, or "". */
typedef struct DateText {
    char text[32];
} DateText;

DateText install_task_cutoff(const InstallTask *t);
