/*
 * Ranks tools for a natural-language query, by BM25 over their names, descriptions and parameters.
 * The index is an in-memory SQLite FTS5 table. A tool is identified by its list's serial number and
 * its position in that list.
 */
#pragma once

#include "lib/base/buffer.h"

typedef struct SearchIndex SearchIndex;

/* These functions log their own failures. */
int search_index_new(SearchIndex **index);
void search_index_free(SearchIndex **index);

/* `tool` is the tool's JSON definition. */
int search_index_add(SearchIndex *index, uint64_t list, size_t position, Slice name, Slice tool);
void search_index_remove(SearchIndex *index, uint64_t list);

/* Calls `take` for each tool that matches any of the words, best first, until it returns false. */
int search_index_query(SearchIndex *index, Slice query,
                       bool (*take)(void *userdata, uint64_t list, size_t position),
                       void *userdata);
