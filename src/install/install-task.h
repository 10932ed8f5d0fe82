/* One order of contract/install.h, while it is being carried out. */
#pragma once

#include "lib/config/package-spec.h"
#include "lib/json/json-tree.h"

/* Below the package while it is installed, so that locks name the same paths on every host. */
#define SETTINGS_DIR ".settings"
#define SOURCES_DIR ".sources"

/*
 * A step either may have the registry's credentials, or may run a package's code. Once one of the
 * second kind has run, the folder is not to be trusted, and none of the first may follow.
 */
typedef enum StepTrust { TRUST_NONE, TRUST_CREDENTIALS, TRUST_CODE } StepTrust;

typedef struct InstallTask {
    json_object *order, *result;
    json_object *record; /* the order's, or NULL */
    PackageSpec spec;
    char **argv, **secrets;
    char *keeper, *installer; /* the paths of those programs */
    char *draft, *files;      /* the second is SANDBOX_PACKAGE */
    usec_t began;

    StepTrust trust;
    bool has_credentials;
    char **env, **options, **read; /* for steps of that trust */
    Buffer output, errors;         /* of the latest step */
} InstallTask;

void install_task_clear(InstallTask *t);

/* Replaces the result's error, without the secrets in it. Returns false. */
bool install_task_fail(InstallTask *t, const char *format, ...) PRINTF_LIKE(2, 3);
bool install_task_allocated(InstallTask *t, bool succeeded);
void install_task_tell_progress(InstallTask *t, const char *format, ...) PRINTF_LIKE(2, 3);

/* Takes the logins and the secrets out of its URLs. The second also covers secrets elsewhere. */
void install_task_censor(const InstallTask *t, Buffer *text);
void install_task_mask(const InstallTask *t, Buffer *text);

/* These take a path within the package. No link is followed out of that. */
bool install_task_write_file(InstallTask *t, const char *name, Slice content);
bool install_task_read_file(InstallTask *t, const char *name, Buffer *content);
void install_task_remove(InstallTask *t, const char *name);
/* The real path, or NULL. */
char *install_task_locate(const InstallTask *t, const char *name);

/* The order's "before" in the notation of ISO 8601, or "". */
typedef struct DateText {
    char text[32];
} DateText;

DateText install_task_cutoff(const InstallTask *t);
