#include "reference/command-pages.h"

#include "cli/command-tables.h"

static bool has_option(const Command *c, const char *name) {
    for (const CommandOption *o = c->options; o && o->name; o++)
        if (strcmp(o->name, name) == 0)
            return true;
    return false;
}

static void write_command(ManualPage *page, const Command *c) {
    AUTO_BUFFER Buffer name = {0}, text = {0};

    command_write_name(&name, c);
    manual_page_add_heading(page, page->is_roff ? 3 : 2, buffer_string(&name));
    buffer_printf(&text, "`mcp-relay %s%s%s%s`: %s. %s", buffer_string(&name),
                  (c->takes & TAKES_CONFIG) && !has_option(c, "config") ? " [--config FILE_OR_DIR]"
                                                                        : "",
                  c->operands ? " " : "", c->operands ?: "", c->summary, c->details ?: "");
    manual_page_add_paragraph(page, buffer_string(&text));

    for (const CommandOption *o = c->options; o && o->name; o++) {
        buffer_reset(&text);
        buffer_printf(&text, "`--%s%s%s`", o->name, o->value_name ? " " : "", o->value_name ?: "");
        if (o->help)
            manual_page_add_item(page, &(ManualItem){buffer_string(&text), NULL, o->help});
    }
}

void command_pages_write(ManualPage *page) {
    for (const Command *const *table = command_tables; *table; table++)
        for (const Command *c = *table; c->name; c++)
            if (c->summary)
                write_command(page, c);
}
