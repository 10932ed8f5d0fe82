/* Cuts a stdio stream into lines of bounded size, and scans each while it arrives. */
#pragma once

#include "lib/mcp/envelope.h"
#include "lib/mcp/salvage.h"

typedef enum LineKind {
    LINE_INCOMPLETE,
    LINE_JSON,
    LINE_TEXT,
    LINE_TOO_LARGE, /* or out of memory */
} LineKind;

typedef struct LineReader {
    Envelope envelope;
    Salvage salvage;
    bool overflowed, lacked_memory, ends_in_cr;
} LineReader;

void line_reader_init(LineReader *r);

/* To be called after each complete line, and at the end. */
void line_reader_clear(LineReader *r);

/* Consumes input up to the end of one line. `limit` does not count the line end. */
LineKind line_reader_feed(LineReader *r, Slice *input, size_t limit);

/* For a message from another transport, such as SSE: newlines are treated as spaces. */
void line_reader_feed_all(LineReader *r, Slice input, size_t limit);

/* Ends a last line that has no line end. */
LineKind line_reader_finish(LineReader *r, size_t limit);

/* Puts `text` in the place of a complete line. If that has `failed`, the line is unusable. */
LineKind line_reader_replace(LineReader *r, const Buffer *text, size_t limit);

/* The complete line, without a byte order mark and its line end. Empty if it was too large. */
Slice line_reader_text(const LineReader *r);

/* Recovers the id and kind of a complete line that is unusable. Call at most once per line. */
const Salvage *line_reader_salvage(LineReader *r);
