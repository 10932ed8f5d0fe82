#include "lib/job/scratch.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/digest.h"
#include "lib/base/log.h"

static Buffer texts, values;

static void *need(void *pointer) {
    if (!pointer) {
        log_error("out of memory");
        _exit(EXIT_FAILURE);
    }
    return pointer;
}

static void *keep(Buffer *all, void *pointer) {
    buffer_append(all, (Slice){(char *)&pointer, sizeof pointer});
    need(all->failed ? NULL : all);
    return pointer;
}

const char *scratch_printf(const char *format, ...) {
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return keep(&texts, need(size < 0 ? NULL : text));
}

const char *scratch_take(char *text) {
    return keep(&texts, text);
}

const char *scratch_take_buffer(Buffer *text) {
    return keep(&texts, need(buffer_take(text)));
}

json_object *scratch_json(json_object *value) {
    return keep(&values, value);
}

ScratchMark scratch_mark(void) {
    return (ScratchMark){texts.size, values.size};
}

void scratch_release_to(ScratchMark mark) {
    for (; texts.size > mark.texts; texts.size -= sizeof(char *))
        free(((char **)(texts.data + texts.size))[-1]);
    for (; values.size > mark.values; values.size -= sizeof(json_object *))
        json_object_put(((json_object **)(values.data + values.size))[-1]);
}

void scratch_release(void) {
    scratch_release_to((ScratchMark){0});
    buffer_clear(&texts);
    buffer_clear(&values);
}

const char *scratch_json_text(json_object *value) {
    Buffer text = {0};

    jtree_write(&text, value);
    return scratch_take_buffer(&text);
}

const char *scratch_hash(const char *text) {
    Digest digest = digest_of(slice_of(text));

    return scratch_printf("%s", digest_format(&digest, &(DigestText){0}).data);
}
