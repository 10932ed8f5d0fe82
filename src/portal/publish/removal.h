#pragma once

#include "lib/json/json-tree.h"

/*
 * Takes a row of `changes`. On this node, it ends that user's sessions and processes, and sets
 * their folders and usage aside. False if that is not all done, and must be tried again.
 */
bool removal_carry_out(json_object *change);
/* The new paths of the folders that this job has had set aside. */
json_object *removal_list_dirs(void);
