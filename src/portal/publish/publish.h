/*
 * Brings the front and the pools up to date with the database. Each function goes by the serials
 * of the changes, so it makes up for whatever an earlier job has left undone. None may be called
 * inside a transaction.
 */
#pragma once

#include "lib/json/json-tree.h"

/* The file of logins, and the end of a removed person's sessions. The job ends if it cannot. */
void publish_logins(void);

/* The same without waiting for other nodes. With `anew`, the file is written whole. */
void publish_logins_here(bool anew);

/* People's credentials for the servers of one pool. Says whether it has them now. */
bool publish_credentials_to(const char *pool, bool anew);

/* Both, for a change that may concern credentials. False if a pool has yet to hear of it. */
bool publish_all(void);

/* Whether any of them has failed in this job, so that another should try again. */
bool publish_is_behind(void);

/* The names of the pools whose servers need credentials, as an array. */
json_object *publish_list_pools(void);
