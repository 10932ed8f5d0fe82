#include "portal/pages/markdown.h"

#include <md4c.h>

#include "lib/job/scratch.h"

static void add_space(Buffer *out) {
    if (out->size > 0 && out->data[out->size - 1] != ' ')
        buffer_append_char(out, ' ');
}

static int on_block(MD_BLOCKTYPE type, void *detail, void *out) {
    add_space(out);
    if (type == MD_BLOCK_LI)
        buffer_append(out, SLICE("• "));
    return 0;
}

static int on_block_end(MD_BLOCKTYPE type, void *detail, void *out) {
    if (type == MD_BLOCK_H && ((Buffer *)out)->size > 0 &&
        !strchr(":.?! ", ((Buffer *)out)->data[((Buffer *)out)->size - 1]))
        buffer_append_char(out, ':');
    return 0;
}

static int on_span(MD_SPANTYPE type, void *detail, void *out) {
    return 0;
}

static int on_text(MD_TEXTTYPE type, const MD_CHAR *text, MD_SIZE size, void *out) {
    for (MD_SIZE i = 0; i < size; i++)
        if (char_is_space(text[i]) || !text[i])
            add_space(out);
        else
            buffer_append_char(out, text[i]);
    return 0;
}

const char *markdown_to_text(Slice markdown) {
    /* Descriptions are often indented docstrings, and have <placeholders>. */
    static const MD_PARSER parser = {.flags = MD_FLAG_NOHTML | MD_FLAG_NOINDENTEDCODEBLOCKS |
                                              MD_FLAG_TABLES | MD_FLAG_STRIKETHROUGH,
                                     on_block,
                                     on_block_end,
                                     on_span,
                                     on_span,
                                     on_text};
    AUTO_BUFFER Buffer text = {0};

    md_parse(markdown.data ?: "", (MD_SIZE)markdown.size, &parser, &text);
    return scratch_take(slice_dup(slice_trim(buffer_slice(&text))));
}

const char *text_shortened(const char *text, size_t n_characters) {
    for (const char *c = text; *c; c++)
        if ((*c & 0xc0) != 0x80 && n_characters-- == 0)
            return scratch_printf("%.*s…", (int)(c - text), text);
    return text;
}
