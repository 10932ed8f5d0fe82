#include "telemetry/notifier.h"

#include <ctype.h>

#include "lib/base/backoff.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/base/timer.h"
#include "lib/contract/portal.h"
#include "lib/http-client/easy.h"
#include "lib/job/job.h"
#include "lib/json/json-writer.h"

/* Before a post, for other events to join it; and after one, since chat services limit the rate. */
#define GATHER_TIME (500 * MSEC)
#define PAUSE (3 * SECOND)
#define RETRY_FIRST SECOND
#define RETRY_MAX (60 * SECOND)
#define RETRY_AFTER_MAX HOUR_SECONDS
#define POST_TIMEOUT (10 * SECOND)
#define JOB_SECONDS 30

/* Discord takes 2,000 characters. */
#define TEXT_SIZE_MAX 1800
#define NAME_SIZE_MAX 64

typedef enum NoticeKind {
    NOTICE_APPROVAL,
    NOTICE_WITHHELD,
    NOTICE_DOWN,
    NOTICE_UP,
    NOTICE_KINDS
} NoticeKind;

typedef struct Notices {
    Buffer lines;
    uint64_t count, n_left_out[NOTICE_KINDS];
} Notices;

static struct {
    json_object *settings;
    Notices waiting, sending;
    Alarm next;
    Backoff backoff;
    bool is_sending, is_failing, is_stopping;
    uint64_t n_sent, n_dropped;
} notifier;

/*
 * A name may be a caller's or a server's choice. Chat services differ in their markup, so only what
 * is text in all of them is kept: nothing that mentions people, makes a link, or ends the quotes.
 */
static void write_name(Buffer *out, Slice name) {
    Slice shown = slice_head(name, NAME_SIZE_MAX);

    buffer_append_char(out, '`');
    for (size_t i = 0; i < shown.size; i++) {
        char c = shown.data[i], before = (char)(i > 0 ? shown.data[i - 1] : ' ');
        bool is_text = isalnum((unsigned char)c) || (c && strchr("_-.: ", c)) ||
                       (c == '/' && isalnum((unsigned char)before)) ||
                       (c == '@' && isalnum((unsigned char)before) &&
                        memchr(shown.data + i, '.', shown.size - i));

        buffer_append_char(out, is_text ? c : '?');
    }
    buffer_printf(out, "%s`", name.size > shown.size ? "..." : "");
}

static void add(NoticeKind kind, const Buffer *line) {
    Notices *e = &notifier.waiting;

    e->count++;
    if (line->failed || e->lines.size + line->size > TEXT_SIZE_MAX - 300)
        e->n_left_out[kind]++;
    else
        buffer_printf(&e->lines, "%s%s", e->lines.size > 0 ? "\n" : "", buffer_string(line));
    if (!notifier.next.set && !notifier.is_sending && !notifier.is_stopping)
        alarm_set(&notifier.next, GATHER_TIME);
}

void notifier_add_record(const CallRecord *r) {
    AUTO_BUFFER Buffer line = {0};

    if (r->facts.kind < RECORD_OF_WITHHELD_TOOL)
        return;
    buffer_printf(&line, "Server ");
    write_name(&line, r->texts[RECORD_SERVER]);
    if (r->facts.kind == RECORD_OF_WITHHELD_TOOL) {
        buffer_printf(&line, ": the tool ");
        write_name(&line, r->texts[RECORD_TOOL]);
        buffer_printf(&line, " is new or has changed, and is withheld.");
        add(NOTICE_WITHHELD, &line);
        return;
    }
    buffer_printf(&line, r->facts.kind == RECORD_OF_SERVER_DOWN ? " is down." : " works again.");
    add(r->facts.kind == RECORD_OF_SERVER_DOWN ? NOTICE_DOWN : NOTICE_UP, &line);
}

void notifier_add_approval(json_object *approval) {
    const char *url = jtree_get_string(notifier.settings, "publicUrl");
    AUTO_BUFFER Buffer line = {0};

    buffer_printf(&line, "An approval waits: ");
    write_name(&line, jtree_get_bytes(approval, "owner"));
    buffer_printf(&line, " asks to run ");
    write_name(&line, jtree_get_bytes(approval, "tool"));
    buffer_printf(&line, " of server ");
    write_name(&line, jtree_get_bytes(approval, "server"));
    buffer_printf(&line, ". %s%s%s", url,
                  *url ? PORTAL_PATH PORTAL_APPROVAL_PAGE "?id=" : "Its id is ",
                  jtree_get_string(approval, "id"));
    add(NOTICE_APPROVAL, &line);
}

static void write_text(Buffer *out, const Notices *e) {
    static const char *const kinds[NOTICE_KINDS] = {
        "approvals that wait", "tools that are withheld", "servers that went down",
        "servers that came back"};
    const char *node = jtree_get_string(notifier.settings, "node");

    buffer_printf(out, "mcp-relay%s%s:%s%s", *node ? " on node " : "", node,
                  e->count > 1 ? "\n" : " ", buffer_string(&e->lines));
    for (size_t i = 0; i < NOTICE_KINDS; i++)
        if (e->n_left_out[i] > 0)
            buffer_printf(out, "\nFurther %s: %ju", kinds[i], (uintmax_t)e->n_left_out[i]);
}

static size_t discard(char *data, size_t size, size_t count, void *userdata) {
    return size * count;
}

/* The outcome has the "status", and perhaps a "problem", which must not show the URL: it is a
 * secret. */
static void post(void *argument, int fd, json_object *outcome) {
    AUTO_BUFFER Buffer text = {0}, body = {0};
    CLEANUP(easy_clear) CurlEasy e = {0};
    curl_off_t retry_after = 0;

    write_text(&text, &notifier.sending);
    jwrite_to(&body, J_OBJECT(NULL, J_TEXT("text", buffer_slice(&text))));
    if (text.failed || body.failed ||
        easy_init(
            &e, &(HttpClientRequest){.url = jtree_get_string(notifier.settings, "notifyUrl"),
                                     .headers = (char *[]){"Content-Type: application/json", NULL},
                                     .body = buffer_slice(&body),
                                     .timeout = POST_TIMEOUT}) < 0)
        _exit(EXIT_FAILURE);
    curl_easy_setopt(e.curl, CURLOPT_WRITEFUNCTION, discard);

    CURLcode code = curl_easy_perform(e.curl);
    curl_easy_getinfo(e.curl, CURLINFO_RETRY_AFTER, &retry_after);
    jtree_put_int(outcome, "status", code == CURLE_OK ? easy_status(&e) : 0);
    jtree_put_int(outcome, "retryAfter", MIN(MAX(retry_after, 0), RETRY_AFTER_MAX));
    jtree_put_bytes(outcome, "problem", slice_of(curl_easy_strerror(code)));
}

static void forget(Notices *e, uint64_t *counter) {
    *counter += e->count;
    buffer_clear(&e->lines);
    *e = (Notices){0};
}

static void start(void);

static void on_posted(void *argument, const char *name, json_object *outcome) {
    int64_t status = jtree_get_int(outcome, "status");
    bool is_sent = status / 100 == 2,
         may_retry = !is_sent && (status == 0 || status == 408 || status == 429 || status >= 500);

    notifier.is_sending = false;
    if (!is_sent && status > 0 && (!notifier.is_failing || !may_retry))
        log_limited("a notification is %s: the receiver has answered %jd (notify)",
                    may_retry ? "put off" : "dropped", (intmax_t)status);
    else if (!is_sent && !notifier.is_failing)
        log_warning("a notification is put off: %s (notify)",
                    outcome ? jtree_get_string(outcome, "problem") : "its process has failed");
    notifier.is_failing = !is_sent;
    if (!may_retry) {
        forget(&notifier.sending, is_sent ? &notifier.n_sent : &notifier.n_dropped);
        backoff_reset(&notifier.backoff);
    }
    if (notifier.is_stopping && is_sent)
        start();
    else if (!notifier.is_stopping)
        alarm_set(&notifier.next, may_retry
                                      ? MAX(backoff_next(&notifier.backoff, RETRY_FIRST, RETRY_MAX),
                                            (usec_t)jtree_get_int(outcome, "retryAfter") * SECOND)
                                      : PAUSE);
}

static void start(void) {
    if (!notifier.settings || notifier.is_sending)
        return;
    if (notifier.sending.count == 0) {
        notifier.sending = notifier.waiting;
        notifier.waiting = (Notices){0};
    }
    if (!*jtree_get_string(notifier.settings, "notifyUrl"))
        forget(&notifier.sending, &(uint64_t){0});
    if (notifier.sending.count == 0)
        return;
    notifier.is_sending = true;
    if (job_start(&(JobSpec){"notification", post, on_posted, NULL, -1, JOB_SECONDS}) < 0)
        on_posted(NULL, NULL, NULL);
}

static void on_alarm(Alarm *alarm) {
    start();
}

int notifier_init(void) {
    return alarm_init(&notifier.next, on_alarm);
}

void notifier_clear(void) {
    alarm_clear(&notifier.next);
    forget(&notifier.waiting, &notifier.n_dropped);
    forget(&notifier.sending, &notifier.n_dropped);
}

void notifier_configure(json_object *settings) {
    notifier.settings = settings;
    backoff_reset(&notifier.backoff);
    if (notifier.waiting.count + notifier.sending.count > 0)
        alarm_set(&notifier.next, GATHER_TIME);
}

void notifier_finish(void) {
    notifier.is_stopping = true;
    alarm_cancel(&notifier.next);
    start();
}

void notifier_describe(json_object *out) {
    jtree_put_int(out, "sentNotifications", (int64_t)notifier.n_sent);
    jtree_put_int(out, "droppedNotifications", (int64_t)notifier.n_dropped);
}
