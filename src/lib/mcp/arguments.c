#include "lib/mcp/arguments.h"

#include "lib/base/text.h"
#include "lib/json/json-text.h"

static void put_visibly(json_object *item, const char *key, Slice value, bool keeps_lines) {
    AUTO_BUFFER Buffer plain = {0}, shown = {0};

    if (jtext_is_string(value))
        jtext_write_content(&plain, value);
    else
        jtext_write_plainly(&plain, value);
    for (Slice rest = buffer_slice(&plain); rest.size > 0;) {
        size_t size = 0;

        while (size < rest.size &&
               !(keeps_lines && (rest.data[size] == '\n' || rest.data[size] == '\t')))
            size++;
        text_write_visibly(&shown, slice_take(&rest, size));
        buffer_append(&shown, slice_take(&rest, 1));
    }
    jtree_put_bytes(item, key,
                    plain.failed || shown.failed ? SLICE("(it cannot be shown: out of memory)")
                                                 : slice_of(buffer_string(&shown)));
}

static void describe(json_object *list, Slice name, Slice value) {
    json_object *item = jtree_add_object(list, NULL);

    put_visibly(item, "name", name, false);
    put_visibly(item, "text", value, jtext_is_string(value));
    jtree_put_bool(item, "isText", jtext_is_string(value));
}

void arguments_describe(json_object *list, Slice arguments) {
    if (arguments.size > 0 && !jtext_is_object(arguments))
        describe(list, SLICE("\"arguments\""), arguments);
    for (Slice rest = jtext_is_object(arguments) ? jtext_inside(arguments) : SLICE_NONE, key;
         (key = jtext_take_token(&rest)).data;)
        describe(list, key, jtext_take_token(&rest));
}

void arguments_write_lines(Buffer *out, Slice arguments) {
    AUTO_JTREE json_object *list = json_object_new_array();

    out->failed |= !list;
    arguments_describe(list, arguments);
    JTREE_FOREACH(item, list) {
        const char *quote = jtree_get_bool(item, "isText") ? "\"" : "";

        buffer_printf(out, "  %s: %s", jtree_get_string(item, "name"), quote);
        for (Slice rest = jtree_get_bytes(item, "text"), line;;) {
            bool has_more = slice_split(&rest, '\n', &line);

            buffer_printf(out, "%.*s%s", SLICE_ARGS(line), has_more ? "\n    | " : quote);
            if (!has_more)
                break;
        }
        buffer_append_char(out, '\n');
    }
}
