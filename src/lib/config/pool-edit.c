/* A Document is the file's text with the comments blanked out, so offsets are the same in both. */
#include "lib/config/pool-edit.h"

#include "lib/config/dialect.h"
#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"

/* The position of an object member. `key` is absent if there is no such member. */
typedef struct EditPosition {
    Slice key, value;
    const char *end_of_previous; /* NULL for the first member */
} EditPosition;

static const char *end_of(Slice s) {
    return s.data + s.size;
}

/* If `name` is NULL, finds the last member. */
static EditPosition find_member(Slice object, const char *name) {
    EditPosition place = {0};

    for (Slice rest = jtext_is_object(object) ? jtext_inside(object) : SLICE_NONE, key;
         (key = jtext_take_token(&rest)).data;) {
        place = (EditPosition){key, jtext_take_token(&rest),
                               place.key.data ? end_of(place.value) : NULL};
        if (name && jtext_string_is(key, slice_of(name)))
            return place;
    }
    return name ? (EditPosition){0} : place;
}

static bool has_bare_entries(Slice root) {
    for (Slice rest = jtext_inside(root), key; (key = jtext_take_token(&rest)).data;)
        if (dialect_is_entry(jtext_take_token(&rest)) && !jtext_string_is(key, SLICE("defaults")))
            return true;
    return false;
}

/* Returns an absent slice if the file has no object for servers yet. */
static Slice find_servers(Slice root) {
    Slice servers = jtext_find(root, "mcpServers");

    servers = servers.data ? servers : jtext_find(root, "servers");
    servers = servers.data ? servers : dialect_find_servers(root, &(const char *){NULL});
    return servers.data ? servers : has_bare_entries(root) ? root : SLICE_NONE;
}

static EditPosition find_entry(const Document *d, const char *name) {
    EditPosition place = find_member(find_servers(d->root), name);

    return place.key.data ? place : find_member(jtext_find(d->root, "servers"), name);
}

bool pool_edit_has(const Document *d, const char *name) {
    return find_entry(d, name).key.data;
}

static size_t offset_of(const Document *d, const char *at) {
    return (size_t)(at - d->text.data);
}

/* Returns the offset of the comma after a value, or 0. A Document has trailing commas blanked. */
static size_t find_comma(Slice text, size_t at) {
    while (at < text.size && !strchr(",}", text.data[at])) {
        Slice rest = slice_skip(text, at + 2);
        const char *close = text.data[at] != '/' ? NULL : text.data[at + 1] == '*' ? "*/" : "\n";

        at =
            close
                ? (size_t)((char *)memmem(rest.data, rest.size, close, strlen(close)) - text.data) +
                      strlen(close)
                : at + 1;
    }
    return at < text.size && text.data[at] == ',' ? at : 0;
}

static Slice indent_at(Slice text, size_t at) {
    const char *line = memrchr(text.data, '\n', at);

    line = line ? line + 1 : text.data;
    return (Slice){line, strspn(line, " \t")};
}

static void write_value(Buffer *out, json_object *value) {
    const char *text = json_object_to_json_string_ext(value, JSON_C_TO_STRING_SPACED |
                                                                 JSON_C_TO_STRING_NOSLASHESCAPE);

    out->failed |= !text;
    buffer_append(out, slice_of(text));
}

/* `newline` ends with the member's indent. */
static void write_entry(Buffer *out, const char *name, json_object *entry, const char *newline,
                        Slice step) {
    const char *separator = "";

    jwrite_string(out, name);
    buffer_append(out, SLICE(": {"));
    json_object_object_foreach(entry, key, value) {
        buffer_printf(out, "%s%s%.*s\"%s\": ", separator, newline, SLICE_ARGS(step), key);
        write_value(out, value);
        separator = ",";
    }
    buffer_printf(out, "%s}", newline);
}

/* Where a new last member of an object goes, and how the file is laid out there. */
typedef struct MemberPlace {
    size_t close; /* the offset of the object's closing brace */
    const char *line_end;
    Slice outer, step; /* the object's own indent, and what each level adds */
} MemberPlace;

/* Copies the text up to the new member, and begins its line. */
static MemberPlace begin_member(Buffer *out, const Document *d, Slice text, Slice object) {
    EditPosition last = find_member(object, NULL), top = find_member(d->root, NULL);
    Slice step = top.key.data ? indent_at(text, offset_of(d, top.key.data)) : SLICE_NONE;
    MemberPlace p = {
        offset_of(d, end_of(object)) - 1, memmem(text.data, text.size, "\r\n", 2) ? "\r\n" : "\n",
        indent_at(text, offset_of(d, object.data)), step.size > 0 ? step : SLICE("  ")};
    size_t end = p.close, after_last = last.key.data ? offset_of(d, end_of(last.value)) : 0;

    while (char_is_space(text.data[end - 1]))
        end--;
    buffer_append(out, slice_head(text, after_last));
    if (last.key.data && find_comma(text, after_last) == 0)
        buffer_append_char(out, ',');
    buffer_append(out, slice_skip(slice_head(text, end), after_last));
    buffer_printf(out, "%s%.*s%.*s", p.line_end, SLICE_ARGS(p.outer), SLICE_ARGS(p.step));
    return p;
}

static void end_member(Buffer *out, Slice text, const MemberPlace *p) {
    buffer_printf(out, "%s%.*s", p->line_end, SLICE_ARGS(p->outer));
    buffer_append(out, slice_skip(text, p->close));
}

void pool_edit_add_member(Buffer *out, const Document *d, Slice text, Slice object, const char *key,
                          json_object *value) {
    MemberPlace p = begin_member(out, d, text, object);

    jwrite_string(out, key);
    buffer_append(out, SLICE(": "));
    write_value(out, value);
    end_member(out, text, &p);
}

void pool_edit_add(Buffer *out, const Document *d, Slice text, const char *name,
                   json_object *entry) {
    Slice servers = find_servers(d->root);
    MemberPlace p = begin_member(out, d, text, servers.size > 0 ? servers : d->root);
    AUTO_BUFFER Buffer newline = {0};

    buffer_printf(&newline, "%s%.*s%.*s", p.line_end, SLICE_ARGS(p.outer), SLICE_ARGS(p.step));
    if (!servers.data) {
        buffer_append(&newline, p.step);
        buffer_printf(out, "\"mcpServers\": {%s", buffer_string(&newline));
    }
    write_entry(out, name, entry, buffer_string(&newline), p.step);
    if (!servers.data)
        buffer_printf(out, "%s%.*s%.*s}", p.line_end, SLICE_ARGS(p.outer), SLICE_ARGS(p.step));
    end_member(out, text, &p);
    out->failed |= newline.failed;
}

void pool_edit_remove(Buffer *out, const Document *d, Slice text, const char *name) {
    EditPosition place = find_entry(d, name);
    size_t from = offset_of(d, place.key.data), to = offset_of(d, end_of(place.value)),
           comma = find_comma(text, to);

    /* Removing the last of several members also removes the comma before it. */
    if (comma == 0 && place.end_of_previous)
        comma = find_comma(text, offset_of(d, place.end_of_previous));
    if (comma == to) {
        to++;
        comma = 0;
    }

    Slice indent = indent_at(text, from);
    size_t rest = to + strspn(text.data + to, " \t\r");
    if (end_of(indent) == text.data + from && text.data[rest] == '\n') {
        from -= indent.size;
        to = rest + 1;
    }
    for (size_t i = 0; i < text.size; i++)
        if ((i < from || i >= to) && (i != comma || comma == 0))
            buffer_append_char(out, text.data[i]);
}

bool pool_edit_set(Buffer *out, const Document *d, Slice text, const char *name, const char *key,
                   json_object *value) {
    Slice old = find_member(find_entry(d, name).value, key).value;

    if (!old.data)
        return false;
    buffer_append(out, slice_head(text, offset_of(d, old.data)));
    jtree_write(out, value);
    buffer_append(out, slice_skip(text, offset_of(d, end_of(old))));
    return true;
}
