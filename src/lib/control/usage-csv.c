#include "lib/control/usage-csv.h"

#include "lib/base/text.h"

static void write_cell(Buffer *out, const char *before, const char *text, const char *after) {
    buffer_append(out, slice_of(before));
    text_write_csv_cell(out, text);
    buffer_append(out, slice_of(after));
}

static bool has_names(json_object *rows) {
    JTREE_FOREACH(row, rows)
        if (*jtree_get_string(row, "fullName") || *jtree_get_string(row, "email"))
            return true;
    return false;
}

void usage_csv_write(Buffer *out, json_object *rows, char *const *keys) {
    bool with_names = has_names(rows);

    for (char *const *key = keys; *key; key++)
        buffer_printf(out, "%s,", *key);
    buffer_printf(out, "calls,errors,seconds%s\r\n", with_names ? ",fullName,email" : "");
    JTREE_FOREACH(row, rows) {
        for (char *const *key = keys; *key; key++)
            write_cell(out, "", jtree_get_string(row, *key), ",");
        buffer_printf(out, "%jd,%jd,%.3f", (intmax_t)jtree_get_int(row, "calls"),
                      (intmax_t)jtree_get_int(row, "errors"), jtree_get_double(row, "seconds"));
        if (with_names) {
            write_cell(out, ",", jtree_get_string(row, "fullName"), ",");
            write_cell(out, "", jtree_get_string(row, "email"), "");
        }
        buffer_append(out, SLICE("\r\n"));
    }
}
