#include "cli/common/text-table.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/text.h"

static size_t width_of(const char *text) {
    size_t width = 0;

    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

PRINTF_LIKE(2, 0) static void write_escaped(Buffer *out, const char *format, va_list arguments) {
    char *text;

    if (vasprintf(&text, format, arguments) < 0)
        return;
    text_write_escaped(out, slice_of(text));
    free(text);
}

void print_escaped(const char *format, ...) {
    AUTO_BUFFER Buffer line = {0};
    va_list arguments;

    va_start(arguments, format);
    write_escaped(&line, format, arguments);
    va_end(arguments);
    puts(buffer_string(&line));
    fflush(stdout);
}

void text_table_add(TextTable *t, const char *format, ...) {
    size_t start = t->cells.size, *width = &t->widths[t->n_cells++ % t->n_columns];
    va_list arguments;

    va_start(arguments, format);
    write_escaped(&t->cells, format, arguments);
    va_end(arguments);
    if (t->cells.size == start)
        buffer_append_char(&t->cells, '-');
    *width = MAX(*width, width_of(buffer_string(&t->cells) + start));
    buffer_append_char(&t->cells, '\0');
}

void text_table_init(TextTable *t, const char *const *headings) {
    *t = (TextTable){.headings = headings, .n_columns = 1};
    while (headings[t->n_columns])
        t->n_columns++;
    for (size_t i = 0; i < t->n_columns; i++)
        text_table_add(t, "%s", headings[i] + (headings[i][0] == '>'));
}

void text_table_print(TextTable *t) {
    Slice rest = buffer_slice(&t->cells), cell;

    for (size_t i = 0; slice_split(&rest, '\0', &cell); i = (i + 1) % t->n_columns) {
        int padding = (int)(t->widths[i] - width_of(cell.data));
        bool right = t->headings[i][0] == '>', last = i + 1 == t->n_columns;

        printf("%*s%s%*s%s", right ? padding : 0, "", cell.data, right || last ? 0 : padding, "",
               last ? "\n" : "  ");
    }
    buffer_clear(&t->cells);
}
