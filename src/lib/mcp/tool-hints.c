#include "lib/mcp/tool-hints.h"

#include <stdlib.h>

#include "lib/json/json-text.h"

#define TOOLS_MAX 8192

typedef struct HintEntry {
    uint64_t key;
    ToolHint hint;
} HintEntry;

bool tool_is_read_only(Slice tool) {
    return slice_is(jtext_find(jtext_find(tool, "annotations"), "readOnlyHint"), "true");
}

ToolHint tool_hint_of(Slice tool) {
    if (tool_is_read_only(tool))
        return TOOL_IS_READ_ONLY;
    return slice_is(jtext_find(jtext_find(tool, "annotations"), "destructiveHint"), "false")
               ? TOOL_ONLY_ADDS
               : TOOL_IS_DESTRUCTIVE;
}

/*
 * FNV-1a, since each call pays for it. A collision gains nobody anything: the server decides on the
 * hints anyway, and a caller's made-up name is no tool of the server's.
 */
static uint64_t key_of(Slice name) {
    char storage[512];
    Slice text = jtext_string_content(name, storage, sizeof storage);
    uint64_t key = 0xcbf29ce484222325;

    text = text.data ? text : name;
    for (size_t i = 0; i < text.size; i++)
        key = (key ^ (uint8_t)text.data[i]) * 0x100000001b3;
    return key;
}

static int compare(const void *first, const void *second) {
    const HintEntry *a = first, *b = second;

    return (a->key > b->key) - (a->key < b->key);
}

static HintEntry *find(const Buffer *sorted, size_t count, uint64_t key) {
    return count > 0 ? bsearch(&(HintEntry){key}, sorted->data, count, sizeof(HintEntry), compare)
                     : NULL;
}

void tool_hints_note(ToolHints *hints, Slice result) {
    Buffer *all = &hints->sorted;
    size_t count = all->size / sizeof(HintEntry);

    for (Slice rest = jtext_items(jtext_find(result, "tools")), tool;
         (tool = jtext_take_token(&rest)).data;) {
        HintEntry entry = {key_of(jtext_find(tool, "name")), tool_hint_of(tool)};
        HintEntry *known = find(all, count, entry.key);

        if (known)
            *known = entry;
        else if (all->size < TOOLS_MAX * sizeof entry)
            buffer_append(all, (Slice){(char *)&entry, sizeof entry});
    }
    if (all->size > count * sizeof(HintEntry))
        qsort(all->data, all->size / sizeof(HintEntry), sizeof(HintEntry), compare);
}

ToolHint tool_hints_find(const ToolHints *hints, Slice name) {
    size_t count = hints->sorted.size / sizeof(HintEntry);
    const HintEntry *entry = count > 0 ? find(&hints->sorted, count, key_of(name)) : NULL;

    return entry ? entry->hint : TOOL_IS_UNKNOWN;
}

void tool_hints_clear(ToolHints *hints) {
    buffer_clear(&hints->sorted);
}
