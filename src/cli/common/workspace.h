/*
 * The temporary folder of a run. A small process of its own removes it once nobody holds the
 * lifeline any more, so it goes however the run ends.
 */
#pragma once

#include "lib/base/buffer.h"

#define WORKSPACE_PREFIX "mcp-relay-"

/* TMPDIR if that will do, or /tmp. */
const char *workspace_base(void);

typedef struct Workspace {
    char *path; /* holds nothing that would need quoting */
    pid_t janitor;
    int lifeline;
} Workspace;

/* These log their failures. */
int workspace_open(Workspace *w);
int workspace_write(const Workspace *w, const char *name, const Buffer *content);
int workspace_make_dir(const Workspace *w, const char *name);

/* A listening socket, or one for datagrams, that only our user can reach. */
int workspace_bind(const Workspace *w, const char *name, int type);

void workspace_remove(const Workspace *w, const char *name);

/* Returns when the folder is gone. */
void workspace_close(Workspace *w);
