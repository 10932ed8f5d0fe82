/* A process's standard output: cut into lines, masked, and handed to its owner or to the log. */
#include "lib/base/text.h"
#include "pool/core/secrets.h"
#include "pool/process/process-private.h"

#define LOGGED_LINE_MAX 300

static size_t line_limit(const Process *p) {
    return process_server(p)->pool->shared.max_message_size;
}

/* Some servers frame their output as the Language Server Protocol does, with no final newline. */
static bool take_frame_header(Process *p, Slice line) {
    Slice name;

    if (!slice_split(&line, ':', &name))
        return false;
    return slice_is_nocase(name, "Content-Length")
               ? decimal_parse(slice_trim(line), &p->frame_size)
               : p->frame_size > 0 && slice_is_nocase(name, "Content-Type");
}

/* Before anything reads the line, so that no cache, record or client can get the secret. */
static LineKind mask_line(Process *p, LineKind kind) {
    AUTO_BUFFER Buffer masked = {0};

    return secrets_write_masked(&masked, &process_server(p)->config.mask, p->mask,
                                line_reader_text(&p->reader),
                                kind == LINE_JSON ? MASKED_MESSAGE : MASKED_TEXT)
               ? line_reader_replace(&p->reader, &masked, line_limit(p))
               : kind;
}

static void process_take_line(Process *p, LineKind kind) {
    if (kind == LINE_INCOMPLETE)
        return;
    if (kind == LINE_TEXT && take_frame_header(p, line_reader_text(&p->reader)))
        line_reader_clear(&p->reader);
    else if (line_reader_text(&p->reader).size > 0)
        p->frame_size = 0;
    else
        p->is_in_frame = p->frame_size > 0;
    if (kind == LINE_JSON)
        connect_channel_read_before(p, &p->reader.envelope);
    if (p->state != PROCESS_STOPPING &&
        (kind == LINE_TOO_LARGE || line_reader_text(&p->reader).size > 0))
        p->ops->line(p->owner, mask_line(p, kind), &p->reader);
    line_reader_clear(&p->reader);
}

static LineKind feed_frame(Process *p, Slice *bytes) {
    Slice part = slice_take(bytes, MIN(p->frame_size, bytes->size));

    line_reader_feed_all(&p->reader, part, line_limit(p));
    p->is_in_frame = (p->frame_size -= part.size) > 0;
    return p->is_in_frame ? LINE_INCOMPLETE : line_reader_finish(&p->reader, line_limit(p));
}

void process_on_output(Channel *c, Slice bytes) {
    Process *p = CONTAINER_OF(c, Process, output);

    while (bytes.size > 0 && p->state != PROCESS_STOPPING)
        process_take_line(p, p->is_in_frame ? feed_frame(p, &bytes)
                                            : line_reader_feed(&p->reader, &bytes, line_limit(p)));
}

void process_drain_output(Process *p) {
    stderr_log_drain(&p->errors);
    channel_drain(&p->output);
    process_take_line(p, line_reader_finish(&p->reader, line_limit(p)));
    connect_channel_read(p);
}

void process_keep_line(Process *p, const LineReader *line) {
    char copy[LOGGED_LINE_MAX], *end = copy;
    Slice text = slice_keep(&end, slice_head(line_reader_text(line), sizeof copy));

    stderr_log_mask(&p->errors, copy, text.size);
    stderr_log_keep(&p->errors, text);
}

void process_log_line(Process *p, const char *why, const LineReader *line) {
    char copy[LOGGED_LINE_MAX], *end = copy;
    Slice text = slice_keep(&end, slice_head(line_reader_text(line), sizeof copy));

    stderr_log_mask(&p->errors, copy, text.size);
    log_about(&process_server(p)->output, LOG_WARNING | LOG_FOREIGN, "[%d] stdout, %s%s%.*s",
              (int)p->pid, why, text.size > 0 ? ": " : "", SLICE_ARGS(text));
}

void process_mask_secrets(const Process *p, char *text, size_t size) {
    stderr_log_mask(&p->errors, text, size);
}

Slice process_stderr_tail(const Process *p) {
    return buffer_slice(&p->errors.tail);
}
