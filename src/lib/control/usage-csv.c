#include "lib/control/usage-csv.h"

/* Blocks CSV injection: a spreadsheet runs a cell that starts like a formula, even in quotes. */
static void write_cell(Buffer *out, const char *text) {
    char first = text[strspn(text, " ")];

    buffer_append(out, first && strchr("=+-@\t\r", first) ? SLICE("\"'") : SLICE("\""));
    for (; *text; text++)
        buffer_append(out, *text == '"' ? SLICE("\"\"") : (Slice){text, 1});
    buffer_append(out, SLICE("\","));
}

void usage_csv_write(Buffer *out, json_object *rows, char *const *keys) {
    for (char *const *key = keys; *key; key++)
        buffer_printf(out, "%s,", *key);
    buffer_printf(out, "calls,errors,seconds\r\n");
    JTREE_FOREACH(row, rows) {
        for (char *const *key = keys; *key; key++)
            write_cell(out, jtree_get_string(row, *key));
        buffer_printf(out, "%jd,%jd,%.3f\r\n", (intmax_t)jtree_get_int(row, "calls"),
                      (intmax_t)jtree_get_int(row, "errors"), jtree_get_double(row, "seconds"));
    }
}
