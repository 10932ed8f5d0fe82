#include "lib/html/template.h"

#include <time.h>

#include "lib/base/text.h"
#include "lib/http/form.h"

typedef struct TemplateWriter {
    Buffer *out;
    const char *(*find)(const void *userdata, Slice name);
    const void *userdata;
} TemplateWriter;

typedef struct Context {
    json_object *value;
    const struct Context *outer;
} Context;

const char *template_find(const Template *table, Slice name) {
    while (table->name && !slice_is(name, table->name))
        table++;
    return table->text;
}

static json_object *look_up(const Context *context, Slice key) {
    AUTO_FREE char *name = slice_dup(key);
    json_object *value = NULL;

    if (slice_is(key, "."))
        return context->value;
    while (name && context && !json_object_object_get_ex(context->value, name, &value))
        context = context->outer;
    return value;
}

static bool is_true(json_object *value) {
    return json_object_is_type(value, json_type_array)
               ? jtree_length(value) > 0
               : json_object_is_type(value, json_type_object) || json_object_get_boolean(value);
}

static void write_text(Buffer *out, Slice text) {
    while (text.size > 0) {
        uint32_t c = 0;
        int size = utf8_decode(text, &c);
        Slice character = slice_take(&text, MAX(size, 1));

        if (size <= 0 || (c < ' ' && c != '\n' && c != '\t'))
            buffer_append(out, SLICE("&#65533;"));
        else if (size == 1 && strchr("<>&\"'", (int)c))
            buffer_printf(out, "&#%u;", c);
        else
            buffer_append(out, character);
    }
}

static void write_time(Buffer *out, time_t time) {
    char text[96];
    struct tm parts;

    if (gmtime_r(&time, &parts))
        buffer_append(
            out, (Slice){text, strftime(text, sizeof text,
                                        "<time datetime=\"%FT%TZ\">%F %R UTC</time>", &parts)});
}

static void write_value(Buffer *out, const Context *context, Slice tag) {
    char sign = tag.size > 0 && strchr("%!@", tag.data[0]) ? slice_take(&tag, 1).data[0] : '\0';
    json_object *value = look_up(context, tag);
    Slice text = slice_of(json_object_get_string(value));
    AUTO_BUFFER Buffer changed = {0};

    if (sign == '%')
        form_write_text(&changed, text);
    else if (sign == '!')
        text_write_visibly(&changed, text);
    else if (sign == '@')
        write_time(out, json_object_get_int64(value));
    write_text(out, sign ? buffer_slice(&changed) : text);
}

/* Consumes and returns the text before the mark, and drops the mark. */
static Slice take_until(Slice *text, Slice mark) {
    const char *found =
        text->size > 0 ? memmem(text->data, text->size, mark.data, mark.size) : NULL;
    Slice before = slice_take(text, found ? (size_t)(found - text->data) : text->size);

    slice_eat(text, mark);
    return before;
}

static void write_part(const TemplateWriter *w, Slice text, const Context *context);

/* NOLINTNEXTLINE(misc-no-recursion): the templates bound the depth. */
static void write_section(const TemplateWriter *w, Slice *text, Slice key, bool if_true,
                          const Context *context) {
    json_object *value = look_up(context, key);
    AUTO_BUFFER Buffer end = {0};

    buffer_printf(&end, "{{/%.*s}}", SLICE_ARGS(key));
    w->out->failed |= end.failed;

    Slice inside = take_until(text, slice_of(buffer_string(&end)));
    if (is_true(value) != if_true)
        return;
    if (if_true && json_object_is_type(value, json_type_array)) {
        JTREE_FOREACH(item, value)
            write_part(w, inside, &(Context){item, context});
    } else
        write_part(w, inside, if_true ? &(Context){value, context} : context);
}

/* NOLINTNEXTLINE(misc-no-recursion): the templates bound the depth. */
static void write_part(const TemplateWriter *w, Slice text, const Context *context) {
    for (buffer_append(w->out, take_until(&text, SLICE("{{"))); text.size > 0;
         buffer_append(w->out, take_until(&text, SLICE("{{")))) {
        Slice tag = take_until(&text, SLICE("}}"));

        if (slice_eat(&tag, SLICE("#")))
            write_section(w, &text, tag, true, context);
        else if (slice_eat(&tag, SLICE("^")))
            write_section(w, &text, tag, false, context);
        else if (slice_eat(&tag, SLICE(">")))
            write_part(w, slice_of(w->find(w->userdata, tag)), context);
        else
            write_value(w->out, context, tag);
    }
}

void template_write(Buffer *out, const char *text, json_object *data,
                    const char *(*find)(const void *userdata, Slice name), const void *userdata) {
    write_part(&(TemplateWriter){out, find, userdata}, slice_of(text), &(Context){data, NULL});
}
