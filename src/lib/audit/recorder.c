#include "lib/audit/recorder.h"

#include <stdio.h>
#include <sys/socket.h>

#include "lib/base/listener.h"

#define DELAY (500 * MSEC)
#define BATCHES_MAX 64

/* An upper bound on the size of one record. */
#define RECORD_SIZE_MAX (2 * KIB + 64)

typedef struct Batch {
    List node;
    Buffer bytes;
} Batch;

static void drop_batch(Recorder *r, Batch *batch) {
    list_remove(&batch->node);
    buffer_clear(&batch->bytes);
    free(batch);
    r->n_batches--;
}

/* One connection per batch: its socket buffer holds a whole batch, even while the peer restarts. */
static bool send_batch(const Recorder *r, const Batch *batch) {
    char path[128];

    if (r->dir)
        snprintf(path, sizeof path, "%s/" RECORDS_SOCKET, r->dir);
    else
        snprintf(path, sizeof path, "/proc/self/fd/%d/" RECORDS_SOCKET, r->dir_fd);

    AUTO_CLOSE int fd = socket_connect_unix(path);
    return fd >= 0 && send(fd, batch->bytes.data, batch->bytes.size, MSG_NOSIGNAL) >= 0;
}

void recorder_flush(Recorder *r) {
    if (!r->dir && r->dir_fd < 0)
        return;
    for (Batch *batch; (batch = LIST_FIRST(&r->batches, Batch, node)) && send_batch(r, batch);)
        drop_batch(r, batch);
    if (r->n_batches > 0)
        alarm_set(&r->next, DELAY);
}

static void on_alarm(Alarm *alarm) {
    recorder_flush(CONTAINER_OF(alarm, Recorder, next));
}

int recorder_init(Recorder *r, const char *dir) {
    *r = (Recorder){.dir = dir, .dir_fd = -1};
    list_init(&r->batches);
    return alarm_init(&r->next, on_alarm);
}

void recorder_clear(Recorder *r) {
    if (!r->next.source)
        return;
    recorder_flush(r);
    LIST_FOREACH(Batch, batch, &r->batches, node)
        drop_batch(r, batch);
    alarm_clear(&r->next);
    fd_close(&r->dir_fd);
}

void recorder_set_dir(Recorder *r, int fd) {
    fd_close(&r->dir_fd);
    r->dir_fd = fd;
}

static Batch *batch_with_room(Recorder *r) {
    Batch *batch = CONTAINER_OF(r->batches.prev, Batch, node);

    if (r->n_batches > 0 && !batch->bytes.failed &&
        batch->bytes.size + RECORD_SIZE_MAX <= RECORD_BATCH_MAX)
        return batch;
    if (r->n_batches == BATCHES_MAX || !(batch = calloc(1, sizeof *batch)))
        return NULL;
    list_init(&batch->node);
    list_append(&r->batches, &batch->node);
    alarm_set(&r->next, r->n_batches++ == 0 ? DELAY : 0);
    r->has_begun = true;
    return batch;
}

void recorder_add(Recorder *r, const CallRecord *record) {
    Batch *batch = batch_with_room(r);

    if (batch)
        call_record_write(&batch->bytes, record);
    if (batch && !batch->bytes.failed)
        return;
    r->dropped_calls += record->texts[RECORD_TOOL].size > 0;
    r->dropped_spans += trace_is_set(&record->facts.context);
}

void recorder_add_refusal(Recorder *r, Slice server, Slice user, Slice tool, Outcome outcome) {
    recorder_add(
        r, &(CallRecord){.facts = {(uint64_t)time(NULL) * SECOND, .outcome = (uint8_t)outcome},
                         .texts = {server, user, SLICE("tools/call"), tool}});
}
