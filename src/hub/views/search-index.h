/*
 * Ranks tools for a query in plain words, by BM25 over their names, descriptions and parameters.
 * It is an FTS5 table in SQLite's memory. A tool is known by the number of its list and its place
 * there.
 */
#pragma once

#include "lib/base/buffer.h"

typedef struct SearchIndex SearchIndex;

/* Each logs its failure. */
int search_index_new(SearchIndex **index);
void search_index_free(SearchIndex **index);

/* `tool` is its definition. */
int search_index_add(SearchIndex *index, uint64_t list, size_t position, Slice name, Slice tool);
void search_index_remove(SearchIndex *index, uint64_t list);

/* Calls `take` for each tool that has any of the words, the best first, for as long as it says
 * true. */
int search_index_query(SearchIndex *index, Slice query,
                       bool (*take)(void *userdata, uint64_t list, size_t position),
                       void *userdata);
