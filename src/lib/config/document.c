#include "lib/config/document.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/dialect.h"
#include "lib/json/json-scanner.h"
#include "lib/json/json-text.h"

/* Blanks the UTF-8 continuation bytes in a comment, so that columns still count characters. */
#define ZERO_WIDTH '\r'

static void write_place(Buffer *out, const Document *d, const char *at) {
    unsigned line = 1, column = 1;

    if ((uintptr_t)at - (uintptr_t)d->text.data > d->text.size || !at)
        return;
    for (const char *c = d->text.data; c < at; c++)
        if (*c == '\n') {
            line++;
            column = 1;
        } else if ((*c & 0xc0) != 0x80 && *c != ZERO_WIDTH)
            column++;
    buffer_printf(out, ":%u:%u", line, column);
}

void document_report(Document *d, int priority, Slice at, const char *format, ...) {
    AUTO_BUFFER Buffer place = {0};
    char text[1024];
    va_list arguments;

    if (d->muted)
        return;

    bool is_unsafe = priority == LOG_UNSAFE;
    bool skips =
        is_unsafe ? d->server && d->report->is_for_start : d->is_lenient && priority == LOG_ERR;

    d->has_fault |= skips;
    d->has_unsafe_key |= is_unsafe;
    priority = is_unsafe ? LOG_ERR : skips ? LOG_WARNING : priority;
    ++*(priority == LOG_ERR && !skips ? &d->report->n_errors : &d->report->n_warnings);
    if (priority == LOG_ERR ? d->report->hide_errors : d->report->hide_warnings)
        return;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    write_place(&place, d, at.data);
    if (d->server)
        buffer_printf(&place, ": server \"%s\"", d->server);
    log_line(priority, "%s%s: %s%s", d->path, buffer_string(&place), skips ? "skipped: " : "",
             text);
}

bool document_allocated(Document *d, bool succeeded) {
    if (!succeeded) {
        d->report->n_errors++;
        log_errno(-ENOMEM, "%s", d->path);
    }
    return succeeded;
}

static void end_lines_with_lf(Buffer *text) {
    for (size_t i = 0; i < text->size; i++)
        if (text->data[i] == '\r' && text->data[i + 1] != '\n' && text->data[i + 1] != '\r')
            text->data[i] = '\n';
}

/* Windows PowerShell and Notepad's "Unicode" write UTF-16, and say so with a byte order mark. */
int document_decode(Slice bytes, Buffer *text) {
    int r = 0;

    if (slice_starts_with(bytes, SLICE("\xff\xfe")) || slice_starts_with(bytes, SLICE("\xfe\xff")))
        r = text_convert(bytes, "UTF-16", text);
    else
        buffer_append(text, text_skip_bom(bytes));
    end_lines_with_lf(text);
    return text->failed ? -ENOMEM : r;
}

static char *blank(char *from, const char *to) {
    for (; from < to; from++)
        if (*from != '\n')
            *from = (*from & 0xc0) == 0x80 ? ZERO_WIDTH : ' ';
    return from;
}

static char *skip_string(char *c, const char *end) {
    for (c++; c < end && *c != '"' && *c != '\n'; c++)
        c += *c == '\\' && c + 1 < end;
    return c < end ? c + 1 : c;
}

static bool blank_extensions(Document *d) {
    char *end = d->text.data + d->text.size, *comma = NULL, previous = 0;

    for (char *c = d->text.data; c < end;) {
        if (c[0] == '/' && c[1] == '/') {
            c = blank(c, memchr(c, '\n', end - c) ?: end);
        } else if (c[0] == '/' && c[1] == '*') {
            char *close = memmem(c + 2, end - c - 2, "*/", 2);

            if (!close) {
                document_error(d, ((Slice){c, 2}), "this comment is not closed");
                return false;
            }
            c = blank(c, close + 2);
        } else if (c[0] == '\xc2' && c[1] == '\xa0') {
            /* Web pages indent with no-break spaces. */
            c = blank(c, c + 2);
        } else if (char_is_space(*c)) {
            c++;
        } else {
            if (comma && (*c == '}' || *c == ']'))
                *comma = ' ';
            comma = *c == ',' && !strchr("{[,", previous) ? c : NULL;
            previous = *c;
            c = *c == '"' ? skip_string(c, end) : c + 1;
        }
    }
    return true;
}

/* Hints for typical damage from copying out of a web page or a word processor. */
static const char *hint_at(Slice rest, Slice whole) {
    if (slice_starts_with(rest, SLICE("```")))
        return "; remove the Markdown fence";
    if (slice_starts_with(rest, SLICE("\u201c")) || slice_starts_with(rest, SLICE("\u201d")))
        return "; replace the curly quotes with straight ones";
    if (slice_starts_with(rest, SLICE("\\")))
        return "; write a backslash twice";
    if (slice_starts_with(rest, SLICE(":")) && jtext_is_string(whole))
        return "; put { and } around all of it";
    return "";
}

static bool document_scan(Document *d) {
    Slice text = buffer_slice(&d->text);
    JsonScanner scanner;
    JsonScan result;

    d->root = slice_trim(text);
    if (d->root.size == 0) {
        document_error(d, SLICE_NONE, "the file is empty: it must hold a JSON object");
        return false;
    }

    jtext_scanner_init(&scanner, NULL, 0);
    while ((result = jtext_scanner_run(&scanner, text, true)) == JSON_SCAN_ITEM)
        continue;

    Slice rest = slice_skip(text, scanner.position);
    const char *advice = result == JSON_SCAN_INVALID ? dialect_advise_on_syntax(text) : NULL;
    if (advice)
        document_error(d, SLICE_NONE, "%s", advice);
    else if (result == JSON_SCAN_INVALID)
        document_error(d, rest, "invalid JSON: %s%s", scanner.fault, hint_at(rest, d->root));
    else if (!jtext_is_object(d->root))
        document_error(d, d->root, "the file must hold a JSON object");
    return result == JSON_SCAN_DONE && jtext_is_object(d->root);
}

int document_read_file(const char *path, size_t limit, Buffer *bytes) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    return fd < 0 ? -errno : buffer_read_fd(bytes, fd, limit);
}

char *document_secrets_path(const char *path) {
    size_t size = strlen(path);
    char *result;

    if (size > 5 && strcmp(path + size - 5, ".json") == 0)
        size -= 5;
    return asprintf(&result, "%.*s.env", (int)size, path) < 0 ? NULL : result;
}

static bool document_open(Document *d, const char *path, Slice bytes, int error, Report *report) {
    *d = (Document){.path = path, .report = report};
    if (error < 0 || (error = document_decode(bytes, &d->text)) < 0) {
        document_error(d, SLICE_NONE, "cannot read the file: %s", strerror(-error));
        return false;
    }
    return blank_extensions(d) && document_scan(d);
}

bool document_parse(Document *d, const char *path, Slice bytes, Report *report) {
    return document_open(d, path, bytes, 0, report);
}

bool document_load(Document *d, const char *path, Report *report) {
    AUTO_BUFFER Buffer bytes = {0};
    int r = document_read_file(path, DOCUMENT_MAX, &bytes);

    return document_open(d, path, buffer_slice(&bytes), r, report);
}

void document_clear(Document *d) {
    buffer_clear(&d->text);
    strv_clear(&d->secrets);
}

char *document_text(Document *d, const char *name, Slice value) {
    AUTO_FREE char *storage = malloc(value.size);

    if (!document_allocated(d, storage))
        return NULL;
    if (jtext_is_object(value) || jtext_is_array(value) || slice_is(value, "null")) {
        document_error(d, value, "%s must be a string", name);
        return NULL;
    }

    Slice content =
        jtext_is_string(value) ? jtext_string_content(value, storage, value.size) : value;
    if (memchr(content.data, '\0', content.size)) {
        document_error(d, value, "%s must not hold a NUL character", name);
        return NULL;
    }

    char *text = slice_dup(content);
    document_allocated(d, text);
    return text;
}

ConfigMembers members_of(Document *d, const char *name, Slice object) {
    if (jtext_is_object(object))
        return (ConfigMembers){.document = d, .rest = jtext_inside(object)};
    document_error(d, object, "%s must be an object", name);
    return (ConfigMembers){.document = d};
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(a, b);
}

bool members_next(ConfigMembers *members, ConfigMember *member) {
    Document *d = members->document;

    while ((member->place = jtext_take_token(&members->rest)).data) {
        AUTO_FREE char *key = document_text(d, "a key", member->place);

        member->value = jtext_take_token(&members->rest);
        if (!key)
            continue;

        /* Keys such as "//" serve as comments, and may repeat. */
        if (strncmp(key, "//", 2) == 0)
            continue;
        if (tfind(key, &members->keys, compare_keys))
            document_error(d, member->place, "\"%s\" is given twice", key);
        else if (document_allocated(d, tsearch(key, &members->keys, compare_keys))) {
            member->key = TAKE_PTR(key);
            return true;
        }
    }
    return false;
}

void members_clear(ConfigMembers *members) {
    tdestroy(TAKE_PTR(members->keys), free);
}
