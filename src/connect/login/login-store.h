/*
 * The file in which one login is kept, for all processes of the user:
 * {"format": 1, "server": ORIGIN, "grant": {...}}. See lib/oauth/grant.h for the grant.
 */
#pragma once

#include "lib/json/json-tree.h"

#define LOGIN_FORMAT 1

/* For that URL and that client's name, which may be "". NULL if the user has no home. */
char *login_store_path(const char *url, const char *client);

/* Waits until no other process works on the login. It is the caller's while the result is open. */
int login_store_lock(const char *path);

/* -ENOENT, -EBADMSG, or -EPROTONOSUPPORT for a file from a later release. */
int login_store_read(const char *path, json_object **grant);

int login_store_write(const char *path, const char *url, json_object *grant);
