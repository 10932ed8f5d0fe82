/*
 * The file that stores one OAuth grant, shared by all processes of the user: {"format": 1,
 * "server": ORIGIN, "grant": {...}}. See lib/oauth/grant.h for the grant.
 */
#pragma once

#include "lib/json/json-tree.h"

#define LOGIN_FORMAT 1

/* Returns the path for that URL and client name (which may be ""), or NULL if there is no home. */
char *login_store_path(const char *url, const char *client);

/* Blocks until it has the file's lock. Returns a descriptor that holds the lock until closed. */
int login_store_lock(const char *path);

/* May fail with -ENOENT, -EBADMSG, or -EPROTONOSUPPORT for a file from a later release. */
int login_store_read(const char *path, json_object **grant);

int login_store_write(const char *path, const char *url, json_object *grant);
