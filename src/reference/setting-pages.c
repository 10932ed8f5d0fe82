#include "reference/setting-pages.h"

#include <assert.h>

#include "lib/config/front-config.h"
#include "lib/config/pool-config.h"
#include "reference/setting-walk.h"

#define SECTIONS_MAX 32

typedef struct Sections {
    ManualPage *page;
    const SettingType *types[SECTIONS_MAX]; /* those that have been written */
    size_t count;
} Sections;

/* Returns the type within this one that has settings, if any, and adds the way there to `path`. */
static const SettingType *find_object(const SettingType *type, Buffer *path) {
    while (type && !type->tables[0]) {
        if (type->value_name)
            buffer_printf(path, ".%s", type->value_name);
        type = type->value ?: type->item ?: type->also;
    }
    return type;
}

static void write_note(Buffer *out, const Setting *s) {
    const char *const *choices = s->type->choices;

    buffer_printf(out, "%s", s->type->name ?: "");
    for (size_t i = 0; choices && choices[i]; i++)
        buffer_printf(out, "%s`\"%s\"`", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    if (s->default_help)
        buffer_printf(out, "; default: %s", s->default_help);
    else if (s->default_json && !s->type->tables[0])
        buffer_printf(out, "; default: `%s`", s->default_json);
}

static void write_aliases(Buffer *out, const SettingType *owner, const Setting *setting) {
    const char *separator = " Also read as";
    SettingCursor cursor = {0};

    for (const Setting *s; (s = setting_next(owner, &cursor));)
        if (s != setting && setting_resolve(owner, s) == setting) {
            buffer_printf(out, "%s `%s`", separator, s->key);
            separator = " or";
        }
    if (strcmp(separator, " or") == 0)
        buffer_append_char(out, '.');
}

/* The settings of an object that has no section follow its own, with their whole paths. */
static void write_items(ManualPage *page, const SettingType *type, const char *prefix) {
    SettingCursor cursor = {0};

    for (const Setting *s; (s = setting_next(type, &cursor));) {
        AUTO_BUFFER Buffer path = {0}, term = {0}, note = {0}, text = {0};

        if (s->alias_of)
            continue;
        if (s->heading)
            manual_page_add_heading(page, 3, s->heading);
        buffer_printf(&path, "%s%s", prefix, s->key);
        buffer_printf(&term, "`%s`", buffer_string(&path));
        write_note(&note, s);
        buffer_printf(&text, "%s", s->help);
        write_aliases(&text, type, s);

        const SettingType *inner = find_object(s->type, &path);
        manual_page_add_item(page, &(ManualItem){buffer_string(&term), buffer_string(&note),
                                                 buffer_string(&text), s->see,
                                                 inner ? inner->title : NULL});
        buffer_append_char(&path, '.');
        if (inner && !inner->title)
            write_items(page, inner, buffer_string(&path));
    }
}

static void write_section(Sections *sections, const SettingType *type) {
    SettingCursor cursor = {0};

    for (size_t i = 0; i < sections->count; i++)
        if (sections->types[i] == type)
            return;
    if (type->title) {
        assert(sections->count < SECTIONS_MAX);
        sections->types[sections->count++] = type;
        manual_page_add_heading(sections->page, 2, type->title);
        write_items(sections->page, type, "");
    }
    for (const Setting *s; (s = setting_next(type, &cursor));) {
        AUTO_BUFFER Buffer path = {0};
        const SettingType *inner = find_object(s->type, &path);

        if (inner)
            write_section(sections, inner);
    }
}

void setting_pages_write(ManualPage *page) {
    Sections sections = {page};

    write_section(&sections, &type_front);
    write_section(&sections, &type_pool);
}
