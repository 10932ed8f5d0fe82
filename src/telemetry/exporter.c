#include "telemetry/exporter.h"

#include <stdio.h>

#include "lib/base/backoff.h"
#include "lib/base/log.h"
#include "lib/base/strv.h"
#include "lib/base/timer.h"
#include "lib/http-client/easy.h"
#include "lib/job/job.h"
#include "telemetry/otlp.h"

#define HELD_MAX (4 * MIB)
#define DELAY (500 * MSEC)
#define RETRY_MAX (10 * SECOND)
#define RETRY_AFTER_MAX HOUR_SECONDS
#define ANSWER_MAX (64 * KIB)
#define JOB_SECONDS 30
#define EXPORT_TIMEOUT (10 * SECOND)

/* Keeps a request well below the 4 MiB that collectors accept by default. */
#define REQUEST_RECORDS_MAX 1000

static struct {
    json_object *settings;
    Buffer held;
    bool is_sending, is_stopping;
    Alarm next;
    Backoff backoff;
    uint64_t n_exported, n_dropped;
    char problem[256];
} exporter;

static size_t count_spans(Slice records) {
    size_t n = 0;

    for (CallRecord r; call_record_take(&records, &r);)
        n += otlp_count_spans(&r);
    return n;
}

static size_t keep_start(char *data, size_t size, size_t count, void *answer) {
    if (((Buffer *)answer)->size < ANSWER_MAX)
        buffer_append(answer, (Slice){data, size * count});
    return size * count;
}

typedef struct CollectorResponse {
    long status;         /* 0 if there was no answer */
    int64_t retry_after; /* in seconds */
    size_t n_rejected;   /* spans rejected in a partial success */
} CollectorResponse;

static CollectorResponse post(Slice records, Buffer *problem) {
    AUTO_BUFFER Buffer answer = {0};
    curl_off_t retry_after = 0;
    CLEANUP(easy_clear) CurlEasy e = {0};
    AUTO_STRV char **headers = NULL;
    AUTO_BUFFER Buffer body = {0};

    otlp_write(&body, records, jtree_get_string(exporter.settings, "node"));
    jtree_get_strv(exporter.settings, "headers", &headers);
    if (body.failed || strv_push(&headers, SLICE("Content-Type: application/json")) < 0 ||
        easy_init(&e, &(HttpClientRequest){.url = jtree_get_string(exporter.settings, "tracesUrl"),
                                           .headers = headers,
                                           .body = buffer_slice(&body),
                                           .timeout = EXPORT_TIMEOUT}) < 0) {
        buffer_printf(problem, "out of memory");
        return (CollectorResponse){0};
    }
    curl_easy_setopt(e.curl, CURLOPT_WRITEFUNCTION, keep_start);
    curl_easy_setopt(e.curl, CURLOPT_WRITEDATA, &answer);

    CURLcode code = curl_easy_perform(e.curl);
    if (code != CURLE_OK)
        easy_explain(problem, &e, code);
    else if (easy_status(&e) / 100 != 2)
        buffer_printf(problem, "it has answered %ld", easy_status(&e));
    curl_easy_getinfo(e.curl, CURLINFO_RETRY_AFTER, &retry_after);

    /* Protobuf's JSON may encode a 64-bit number as a string or as a number. */
    AUTO_JTREE json_object *said = jtree_parse(buffer_slice(&answer));
    int64_t n_rejected = json_object_get_int64(json_object_object_get(
        jtree_member(said, "partialSuccess", json_type_object), "rejectedSpans"));
    return (CollectorResponse){code == CURLE_OK ? easy_status(&e) : 0, retry_after,
                               (size_t)MAX(n_rejected, 0)};
}

/* The job's outcome has "done", the bytes of records consumed, and "exported", a count of spans. */
static void send_held(void *argument, int fd, json_object *outcome) {
    AUTO_BUFFER Buffer problem = {0};
    Slice rest = buffer_slice(&exporter.held);
    size_t n_exported = 0;

    for (usec_t end = clock_now() + EXPORT_TIMEOUT;
         rest.size > 0 && problem.size == 0 && clock_now() < end;) {
        Slice after = rest;
        CallRecord r;

        for (size_t i = 0; i < REQUEST_RECORDS_MAX && call_record_take(&after, &r); i++)
            continue;

        Slice part = slice_head(rest, rest.size - after.size);
        CollectorResponse response = post(part, &problem);
        size_t n_spans = count_spans(part);
        long status = response.status;

        n_exported += problem.size == 0 ? n_spans - MIN(response.n_rejected, n_spans) : 0;
        /* OTLP allows a retry only with no response, or after 429, 502, 503 and 504. */
        if (status != 0 && status != 429 && (status < 502 || status > 504))
            rest = after;
        else
            jtree_put_int(outcome, "retryAfter",
                          MIN(MAX(response.retry_after, 0), RETRY_AFTER_MAX));
    }
    jtree_put_int(outcome, "done", (int64_t)(exporter.held.size - rest.size));
    jtree_put_int(outcome, "exported", (int64_t)n_exported);
    jtree_put_text(outcome, "problem", buffer_slice(&problem));
}

static void forget(size_t size, uint64_t n_exported) {
    Slice all = buffer_slice(&exporter.held);
    Buffer rest = {0};

    exporter.n_exported += n_exported;
    exporter.n_dropped += count_spans(slice_head(all, size)) - n_exported;
    if (size < all.size)
        buffer_append(&rest, slice_skip(all, size));
    buffer_clear(&exporter.held);
    exporter.held = rest;
}

/* Adds jitter, so that the nodes of a cluster do not all retry at once. */
static usec_t pause_after(json_object *outcome) {
    usec_t pause = backoff_next(&exporter.backoff, DELAY, RETRY_MAX),
           asked = (usec_t)jtree_get_int(outcome, "retryAfter") * SECOND;

    return MAX(pause, asked) + arc4random_uniform((uint32_t)(pause / 4));
}

static void start(void);

static void on_sent(void *argument, const char *name, json_object *outcome) {
    const char *problem = outcome ? jtree_get_string(outcome, "problem") : "its process has failed";

    exporter.is_sending = false;
    forget((size_t)jtree_get_int(outcome, "done"), (uint64_t)jtree_get_int(outcome, "exported"));
    if (*problem && !*exporter.problem)
        log_warning("spans do not reach the collector: %s", problem);
    else if (!*problem && *exporter.problem)
        log_info("spans reach the collector again");
    snprintf(exporter.problem, sizeof exporter.problem, "%s", problem);
    if (!*problem)
        backoff_reset(&exporter.backoff);
    if (exporter.is_stopping && !*problem)
        start();
    else if (!exporter.is_stopping && exporter.held.size > 0)
        alarm_set(&exporter.next, *problem ? pause_after(outcome) : DELAY);
}

static void start(void) {
    if (!exporter.settings || exporter.is_sending || exporter.held.size == 0)
        return;
    if (!jtree_get_bytes(exporter.settings, "tracesUrl").data)
        forget(exporter.held.size, 0);
    else if (!(exporter.is_sending =
                   job_start(&(JobSpec){"export", send_held, on_sent, NULL, -1, JOB_SECONDS}) == 0))
        alarm_set(&exporter.next, RETRY_MAX);
}

static void on_alarm(Alarm *alarm) {
    start();
}

int exporter_init(void) {
    return alarm_init(&exporter.next, on_alarm);
}

void exporter_clear(void) {
    alarm_clear(&exporter.next);
    buffer_clear(&exporter.held);
}

void exporter_configure(json_object *settings) {
    exporter.settings = settings;
    backoff_reset(&exporter.backoff);
    alarm_set(&exporter.next, 0);
}

void exporter_add(const CallRecord *record) {
    CallRecord span = {record->facts};

    if (!trace_is_set(&record->facts.context))
        return;
    if (exporter.held.size + RECORD_HEAD_MAX > HELD_MAX) {
        exporter.n_dropped += otlp_count_spans(record);
        return;
    }
    memcpy(span.texts, record->texts, RECORD_APP * sizeof *span.texts);
    call_record_write(&exporter.held, &span);
    if (!exporter.next.set && !exporter.is_sending && !exporter.is_stopping)
        alarm_set(&exporter.next, DELAY);
}

void exporter_finish(void) {
    exporter.is_stopping = true;
    alarm_cancel(&exporter.next);
    if (!*exporter.problem)
        start();
}

void exporter_describe(json_object *out) {
    jtree_put_int(out, "exportedSpans", (int64_t)exporter.n_exported);
    jtree_put_int(out, "droppedSpans", (int64_t)exporter.n_dropped);
    jtree_put_bytes(out, "problem", slice_of(exporter.problem));
}
