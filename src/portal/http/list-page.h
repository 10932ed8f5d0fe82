/* Search, sorting and pages for a list. The query has "q", "sort" and "page". */
#pragma once

#include "portal/http/request.h"

/* A table ends with an entry that has no title. */
typedef struct Column {
    const char *title;
    const char *key; /* what it sorts by; NULL for a column of buttons */
    bool starts_with_largest;
} Column;

typedef struct ListPage {
    const Column *columns; /* the first is the usual order; NULL to keep that of the rows */
    char *const *searched; /* the keys that a search looks at; NULL if the rows are its result */
    const char *search_label;
    size_t page_size; /* 0 for the usual */
} ListPage;

/* Returns the rows to show, and adds what the templates "search", "columns" and "pages" need. */
json_object *list_page_show(PortalRequest *req, json_object *rows, const ListPage *list);

/* Returns the rows that have each word of the search under one of the keys, whatever its case. */
json_object *list_page_search(const PortalRequest *req, json_object *rows, char *const *keys);
