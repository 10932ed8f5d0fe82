/*
 * Writes part of a page of the manual, as Markdown or for man(7). Text is plain, but for `code` in
 * backquotes.
 */
#pragma once

#include "lib/base/buffer.h"

typedef struct ManualPage {
    Buffer text;
    bool is_roff;
    bool is_in_list;
} ManualPage;

void manual_page_add_heading(ManualPage *page, unsigned level, const char *text);
void manual_page_add_paragraph(ManualPage *page, const char *text);

/* An item of a list. */
typedef struct ManualItem {
    const char *term, *note, *text;
    const char *link;    /* another page, to read on in */
    const char *section; /* the heading on this page that has the term's own items */
} ManualItem;

void manual_page_add_item(ManualPage *page, const ManualItem *item);
