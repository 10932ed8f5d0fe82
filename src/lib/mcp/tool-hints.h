/* What a server's tools do by their annotations, as it has last listed them. */
#pragma once

#include "lib/base/buffer.h"

/* Zeroed, it knows no tool. */
typedef struct ToolHints {
    Buffer sorted;
} ToolHints;

/* From the least harm to the most. */
typedef enum ToolHint {
    TOOL_IS_UNKNOWN,
    TOOL_IS_READ_ONLY,
    TOOL_ONLY_ADDS,
    TOOL_IS_DESTRUCTIVE,
} ToolHint;

/* `tool` is an item of a list of tools. */
bool tool_is_read_only(Slice tool);
/* By MCP's defaults, a tool with no annotations is destructive. */
ToolHint tool_hint_of(Slice tool);

/* Takes a result of tools/list, which may be one page. */
void tool_hints_note(ToolHints *hints, Slice result);

/* `name` is a JSON string. */
ToolHint tool_hints_find(const ToolHints *hints, Slice name);
void tool_hints_clear(ToolHints *hints);
