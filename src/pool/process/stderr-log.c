#include "pool/process/stderr-log.h"

#include "lib/base/strv.h"
#include "lib/base/text.h"

#define TAIL_SIZE 1500
#define LINE_SIZE_MAX (2 * KIB)

static void keep_tail(Buffer *tail, Slice line) {
    Slice kept = buffer_slice(tail), dropped;

    while (kept.size > TAIL_SIZE)
        slice_split(&kept, '\n', &dropped);
    if (kept.size < tail->size)
        memmove(tail->data, kept.data, tail->size = kept.size);
    text_write_escaped(tail, line);
    buffer_append_char(tail, '\n');
}

void stderr_log_keep(StderrLog *log, Slice line) {
    keep_tail(&log->tail, line);
}

void stderr_log_mask(const StderrLog *log, char *text, size_t size) {
    mask_overwrite(*log->mask, text, size);
    mask_patterns_overwrite(log->patterns, text, size);
    for (char *const *secret = log->secrets; secret && *secret; secret++)
        for (Slice rest = slice_of(strchr(*secret, '=') + 1), line; rest.size > 0;) {
            slice_split(&rest, '\n', &line);
            text_mask(text, size, line);
        }
}

static void stderr_log_emit(StderrLog *log) {
    Slice line = buffer_slice(&log->line);

    if (line.size > 0 && line.data[line.size - 1] == '\r')
        line.size--;
    stderr_log_mask(log, log->line.data, line.size);
    /* A NUL would end the line early. */
    for (size_t i = 0; i < line.size; i++)
        if (line.data[i] == '\0')
            log->line.data[i] = '?';
    if (slice_trim(line).size > 0)
        log_about(log->source, LOG_INFO | LOG_FOREIGN, "[%d]: %.*s%s", (int)log->pid,
                  SLICE_ARGS(line), log->cut ? " [cut]" : "");
    if (line.size > 0)
        keep_tail(&log->tail, line);
    buffer_clear(&log->line);
}

static void stderr_log_on_received(Channel *c, Slice bytes) {
    StderrLog *log = CONTAINER_OF(c, StderrLog, channel);

    while (bytes.size > 0) {
        Slice part;
        bool complete = slice_split(&bytes, '\n', &part);

        if (!log->cut) {
            buffer_append(&log->line, slice_take(&part, LINE_SIZE_MAX - log->line.size));
            log->cut = part.size > 0;
        }
        if (complete || log->cut)
            stderr_log_emit(log);
        log->cut &= !complete;
    }
}

void stderr_log_drain(StderrLog *log) {
    channel_drain(&log->channel);
    stderr_log_emit(log);
}

static void stderr_log_on_closed(Channel *c, int error) {
    stderr_log_emit(CONTAINER_OF(c, StderrLog, channel));
}

static const ChannelOps ops = {.received = stderr_log_on_received, .closed = stderr_log_on_closed};

void stderr_log_init(StderrLog *log, LogSource *source, char **secrets, Mask *const *mask,
                     const MaskPatterns *patterns) {
    *log = (StderrLog){.source = source, .secrets = secrets, .mask = mask, .patterns = patterns};
    channel_init(&log->channel, &ops);
}

void stderr_log_close(StderrLog *log) {
    channel_close(&log->channel);
    stderr_log_emit(log);
    buffer_clear(&log->tail);
    strv_clear(&log->secrets);
}
