#include "lib/audit/recorder.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <time.h>

#include "lib/base/listener.h"
#include "lib/base/log.h"

#define DELAY (500 * MSEC)
/* What may wait. Only records that are audited, and may have bodies, can use the larger. */
#define WAITING_MAX (4 * MIB)
#define AUDITED_WAITING_MAX (32 * MIB)

typedef struct Batch {
    List node;
    Buffer bytes;
    uint64_t n_audited;
} Batch;

static void drop_batch(Recorder *r, Batch *batch) {
    r->size -= batch->bytes.size;
    list_remove(&batch->node);
    buffer_clear(&batch->bytes);
    free(batch);
    r->n_batches--;
}

int recorder_connect(const Recorder *r) {
    char path[128];

    if (!r->dir && r->dir_fd < 0)
        return -ENOTCONN;
    if (r->dir)
        snprintf(path, sizeof path, "%s/" RECORDS_SOCKET, r->dir);
    else
        snprintf(path, sizeof path, "/proc/self/fd/%d/" RECORDS_SOCKET, r->dir_fd);
    return socket_connect_unix(path);
}

/* One connection per batch: its socket buffer holds a whole batch, even while the peer restarts. */
static bool send_batch(Recorder *r, const Batch *batch) {
    BatchHead head = {0, (uint32_t)(sizeof head + batch->bytes.size), r->unreported};
    struct iovec parts[] = {{&head, sizeof head}, {batch->bytes.data, batch->bytes.size}};
    AUTO_CLOSE int fd = recorder_connect(r);

    if (fd < 0 ||
        sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL) != head.size)
        return false;
    r->unreported = 0;
    return true;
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
    LIST_FOREACH(Batch, batch, &r->batches, node) {
        r->unreported += batch->n_audited;
        drop_batch(r, batch);
    }
    if (r->unreported > 0)
        log_warning("calls that are not recorded, since mcp-relay-telemetry takes none: %ju",
                    (uintmax_t)r->unreported);
    alarm_clear(&r->next);
    fd_close(&r->dir_fd);
}

void recorder_set_dir(Recorder *r, int fd) {
    fd_close(&r->dir_fd);
    r->dir_fd = fd;
}

static Batch *batch_with_room(Recorder *r, const CallRecord *record) {
    size_t size = sizeof(BatchHead) + RECORD_HEAD_MAX + record->bodies[RECORD_ARGUMENTS].size +
                  record->bodies[RECORD_RESULT].size;
    Batch *batch = CONTAINER_OF(r->batches.prev, Batch, node);

    if (r->size >= (record->facts.is_audited ? AUDITED_WAITING_MAX : WAITING_MAX))
        return NULL;
    if (r->n_batches > 0 && !batch->bytes.failed && batch->bytes.size + size <= RECORD_BATCH_MAX)
        return batch;
    if (!(batch = calloc(1, sizeof *batch)))
        return NULL;
    list_init(&batch->node);
    list_append(&r->batches, &batch->node);
    alarm_set(&r->next, r->n_batches++ == 0 ? DELAY : 0);
    r->has_begun = true;
    return batch;
}

void recorder_add(Recorder *r, const CallRecord *record) {
    Batch *batch = batch_with_room(r, record);

    if (batch) {
        r->size -= batch->bytes.size;
        call_record_write(&batch->bytes, record);
        r->size += batch->bytes.size;
        batch->n_audited += record->facts.is_audited && !batch->bytes.failed;
    }
    if (batch && !batch->bytes.failed)
        return;
    r->dropped_calls += record->facts.kind == RECORD_OF_CALL && record->texts[RECORD_TOOL].size > 0;
    r->dropped_spans += trace_is_set(&record->facts.context);
    r->unrecorded_calls += record->facts.is_audited;
    r->unreported += record->facts.is_audited;
}

void recorder_add_event(Recorder *r, RecordKind kind, const char *server, Slice tool) {
    recorder_add(r, &(CallRecord){.facts.kind = (uint8_t)kind,
                                  .texts = {slice_of(server), [RECORD_TOOL] = tool}});
}

static uint64_t wall_time(void) {
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec / 1000;
}

CallRecord call_record_of(const char *server, const CallLogEntry *e, Outcome outcome,
                          bool is_audited, SessionIdText *storage) {
    CallRecord r = {.facts = {wall_time() - e->duration, e->duration, .outcome = (uint8_t)outcome},
                    .texts = {slice_of(server), e->user, e->method, e->tool}};

    if (!(r.facts.is_audited = is_audited))
        return r;
    r.texts[RECORD_ADDRESS] = e->address;
    r.texts[RECORD_CAUSE] = slice_of(e->cause);
    r.texts[RECORD_APPROVAL] = slice_of(e->approval);
    r.texts[RECORD_APPROVER] = slice_of(e->approver);
    if (e->session) {
        r.texts[RECORD_SESSION] = session_prefix(e->session, storage);
        r.texts[RECORD_APP] = slice_of(session_info(e->session)->client);
    }
    return r;
}
