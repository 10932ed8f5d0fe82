/* Aligned columns for a terminal. The text of every cell is escaped. */
#pragma once

#include "lib/base/buffer.h"

#define TABLE_COLUMNS_MAX 12

typedef struct TextTable {
    const char *const *headings; /* a leading '>' aligns the column to the right */
    size_t n_columns, n_cells;
    size_t widths[TABLE_COLUMNS_MAX];
    Buffer cells; /* each ends with a NUL */
} TextTable;

/* The headings end with NULL. */
void text_table_init(TextTable *t, const char *const *headings);

/* Fills the next cell, row by row. */
void text_table_add(TextTable *t, const char *format, ...) PRINTF_LIKE(2, 3);

/* Prints the table, and frees its cells. */
void text_table_print(TextTable *t);

/* printf() for a line with untrusted text: escapes it, and adds the newline. */
void print_escaped(const char *format, ...) PRINTF_LIKE(1, 2);
