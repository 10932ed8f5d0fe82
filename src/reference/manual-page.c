#include "reference/manual-page.h"

#include <ctype.h>

static void write_markdown(Buffer *out, const char *text) {
    for (bool is_code = false; *text; text++) {
        is_code ^= *text == '`';
        if (!is_code && strchr("*<[$\\", *text))
            buffer_append_char(out, '\\');
        buffer_append_char(out, *text == '\n' ? ' ' : *text);
    }
}

static void write_roff(Buffer *out, const char *text) {
    if (*text == '.')
        buffer_printf(out, "\\&");
    for (bool is_code = false; *text; text++) {
        const char *escape = *text == '\\'   ? "\\e"
                             : *text == '-'  ? "\\-"
                             : *text == '\'' ? "\\(aq"
                             : *text == '\n' ? " "
                                             : NULL;

        if (*text == '`')
            escape = (is_code = !is_code) ? "\\fB" : "\\fR";
        buffer_append(out, escape ? slice_of(escape) : (Slice){text, 1});
    }
}

static void write_text(ManualPage *page, const char *text) {
    (page->is_roff ? write_roff : write_markdown)(&page->text, text);
}

static void end_line(ManualPage *page) {
    while (page->text.size > 0 && page->text.data[page->text.size - 1] == ' ')
        page->text.size--;
    buffer_append_char(&page->text, '\n');
}

void manual_page_add_heading(ManualPage *page, unsigned level, const char *text) {
    if (page->is_roff)
        buffer_printf(&page->text, level == 2 ? ".SH " : ".SS ");
    else
        buffer_printf(&page->text, "\n%.*s ", (int)level, "####");
    write_text(page, text);
    end_line(page);
    page->is_in_list = false;
}

void manual_page_add_paragraph(ManualPage *page, const char *text) {
    buffer_printf(&page->text, page->is_roff ? ".PP\n" : "\n");
    write_text(page, text);
    end_line(page);
    page->is_in_list = false;
}

static void write_section_link(Buffer *out, const char *text, const char *heading) {
    buffer_printf(out, "[%s](#", text);
    for (const char *c = heading; *c; c++)
        if (*c != '.')
            buffer_append_char(out, *c == ' ' ? '-' : (char)tolower((unsigned char)*c));
    buffer_append_char(out, ')');
}

void manual_page_add_item(ManualPage *page, const ManualItem *item) {
    buffer_printf(&page->text, page->is_roff ? ".TP\n" : page->is_in_list ? "- " : "\n- ");
    if (item->section && !page->is_roff)
        write_section_link(&page->text, item->term, item->section);
    else
        write_text(page, item->term);
    if (item->note) {
        write_text(page, " (");
        write_text(page, item->note);
        write_text(page, ")");
    }
    buffer_printf(&page->text, page->is_roff ? "\n" : ": ");
    write_text(page, item->text);
    if (item->link && page->is_roff) {
        buffer_printf(&page->text, "\nSee \\fI");
        write_text(page, item->link);
        buffer_printf(&page->text, "\\fR.");
    } else if (item->link)
        buffer_printf(&page->text, " See [%.*s](%s).", (int)strcspn(item->link, "."), item->link,
                      item->link);
    end_line(page);
    page->is_in_list = true;
}
