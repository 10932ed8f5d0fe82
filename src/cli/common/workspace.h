/*
 * The temporary directory of a run. A small janitor process removes it when the lifeline pipe
 * closes, so it is cleaned up however the run ends.
 */
#pragma once

#include "lib/base/buffer.h"

#define WORKSPACE_PREFIX "mcp-relay-"

/* Returns TMPDIR if that is usable, or else /tmp. */
const char *workspace_base(void);

typedef struct Workspace {
    char *path; /* has no character that would need quoting */
    pid_t janitor;
    int lifeline;
} Workspace;

/* These log their failures. */
int workspace_open(Workspace *w);
int workspace_write(const Workspace *w, const char *name, const Buffer *content);
int workspace_make_dir(const Workspace *w, const char *name);

/* Returns a listening or datagram socket that only our user can reach. */
int workspace_bind(const Workspace *w, const char *name, int type);

void workspace_remove(const Workspace *w, const char *name);

/* Removes the directory before it returns. */
void workspace_close(Workspace *w);
