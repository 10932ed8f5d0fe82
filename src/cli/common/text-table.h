/* Columns for a terminal. Whatever a cell holds is escaped. */
#pragma once

#include "lib/base/buffer.h"

#define TABLE_COLUMNS_MAX 12

typedef struct TextTable {
    const char *const *headings; /* one that begins with '>' aligns its column to the right */
    size_t n_columns, n_cells;
    size_t widths[TABLE_COLUMNS_MAX];
    Buffer cells; /* each ends with a NUL */
} TextTable;

/* The headings end with NULL. */
void text_table_init(TextTable *t, const char *const *headings);

/* Fills the next cell, row by row. */
void text_table_add(TextTable *t, const char *format, ...) PRINTF_LIKE(2, 3);

/* Prints it and frees it. */
void text_table_print(TextTable *t);

/* printf() for a line that holds text from elsewhere. It adds the line end. */
void print_escaped(const char *format, ...) PRINTF_LIKE(1, 2);
