#include "lib/http-client/transfer.h"

#include <errno.h>
#include <sys/epoll.h>

#include "lib/base/clock.h"
#include "lib/base/loop.h"
#include "lib/base/timer.h"

#define EVENTS_PER_TURN 64
#define KEPT_CONNECTIONS_MAX 64L

/* libcurl owns its sockets and needs level-triggered events, so it has an epoll set of its own. */
static struct {
    CURLM *multi;
    CURLSH *cookies; /* in memory only, for a load balancer's sticky sessions */
    Watch sockets;
    Alarm alarm;
    bool is_due, is_paused;
    List ready;
} transfers = {.ready = LIST_INIT(transfers.ready)};

static int on_socket(CURL *curl, curl_socket_t fd, int what, void *unused, void *known) {
    struct epoll_event event = {
        (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0), .data.fd = fd};

    if (what == CURL_POLL_REMOVE) {
        epoll_ctl(transfers.sockets.fd, EPOLL_CTL_DEL, fd, NULL);
        return 0;
    }
    curl_multi_assign(transfers.multi, fd, &transfers);
    return epoll_ctl(transfers.sockets.fd, known ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &event);
}

static void on_alarm(Alarm *alarm) {
    transfers.is_due = true;
    task_run_this_turn(&transfers.sockets.task);
}

/* A spurious alarm costs less than resetting the alarm for each request. */
static int on_timer(CURLM *multi, long msec, void *unused) {
    static usec_t rings_at;
    usec_t delay = (usec_t)msec * MSEC;

    if (msec == 0) {
        on_alarm(NULL);
    } else if (msec > 0 && (!transfers.alarm.set || clock_now() + delay < rings_at)) {
        rings_at = clock_now() + delay;
        alarm_set(&transfers.alarm, delay);
    }
    return 0;
}

static void deliver(Transfer *t) {
    AUTO_BUFFER Buffer bytes = t->inbox, problem = {0};
    unsigned serial = t->serial;

    t->inbox = (Buffer){0};
    if (t->has_head && !t->has_told_head) {
        t->has_told_head = true;
        t->ops->head(t);
    }
    if (t->serial == serial && bytes.size > 0)
        t->ops->data(t, buffer_slice(&bytes));
    if (t->serial != serial || !t->is_done)
        return;

    if (t->code == CURLE_ABORTED_BY_CALLBACK)
        buffer_printf(&problem, "the connection has ended early, with no answer");
    else if (t->code != CURLE_OK)
        easy_explain(&problem, &t->easy, t->code);
    t->ops->end(t, t->code == CURLE_OK ? NULL : buffer_string(&problem));
}

static void act(curl_socket_t fd, int events) {
    int n;

    curl_multi_socket_action(transfers.multi, fd, events, &n);
    for (const CURLMsg *done; (done = curl_multi_info_read(transfers.multi, &n));) {
        Transfer *t;

        curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &t);
        t->is_done = true;
        t->code = done->data.result;
        list_append(&transfers.ready, &t->ready);
    }
    for (Transfer *t; (t = LIST_FIRST(&transfers.ready, Transfer, ready));) {
        list_remove(&t->ready);
        deliver(t);
    }
}

static void on_turn(Task *task) {
    struct epoll_event events[EVENTS_PER_TURN];
    int n = transfers.is_paused ? 0 : epoll_wait(transfers.sockets.fd, events, EVENTS_PER_TURN, 0);
    long msec;

    for (int i = 0; i < n && !transfers.is_paused; i++)
        act(events[i].data.fd, 0);
    if (transfers.is_due && !transfers.is_paused) {
        transfers.is_due = false;
        act(CURL_SOCKET_TIMEOUT, 0);
        if (curl_multi_timeout(transfers.multi, &msec) == CURLM_OK)
            on_timer(transfers.multi, msec, NULL);
    }
    if (n > 0)
        task_run_next_turn(task);
}

int transfers_open(void) {
    int fd = epoll_create1(EPOLL_CLOEXEC);

    watch_init(&transfers.sockets, on_turn);

    int r = fd < 0 ? -errno : watch_open(&transfers.sockets, fd, EPOLLIN);
    if (r == 0)
        r = alarm_init(&transfers.alarm, on_alarm);
    if (r < 0 || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK ||
        !(transfers.multi = curl_multi_init()))
        return r ?: -ENOMEM;
    if (!(transfers.cookies = curl_share_init()) ||
        curl_share_setopt(transfers.cookies, CURLSHOPT_SHARE, CURL_LOCK_DATA_COOKIE) != CURLSHE_OK)
        return -ENOMEM;
    curl_multi_setopt(transfers.multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(transfers.multi, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(transfers.multi, CURLMOPT_MAXCONNECTS, KEPT_CONNECTIONS_MAX);
    return 0;
}

void transfers_close(void) {
    curl_multi_cleanup(TAKE_PTR(transfers.multi));
    curl_share_cleanup(TAKE_PTR(transfers.cookies));
    alarm_clear(&transfers.alarm);
    watch_close(&transfers.sockets);
}

void transfers_pause(bool paused) {
    if (transfers.is_paused && !paused)
        task_run_next_turn(&transfers.sockets.task);
    transfers.is_paused = paused;
}

static size_t on_header(char *line, size_t size, size_t count, void *transfer) {
    Transfer *t = transfer;

    if (slice_trim((Slice){line, size * count}).size == 0 && easy_status(&t->easy) >= 200) {
        t->has_head = true;
        list_append(&transfers.ready, &t->ready);
    }
    return size * count;
}

static size_t on_data(char *data, size_t size, size_t count, void *transfer) {
    Transfer *t = transfer;

    buffer_append(&t->inbox, (Slice){data, size * count});
    list_append(&transfers.ready, &t->ready);
    return t->inbox.failed ? 0 : size * count;
}

static int before_sending(void *transfer, char *remote, char *local, int remote_port,
                          int local_port) {
    Transfer *t = transfer;
    bool is_allowed = t->may_repeat || !t->was_sent;

    t->was_sent = true;
    return is_allowed ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

int transfer_start(Transfer *t, const TransferOps *ops, const HttpClientRequest *request,
                   bool may_repeat) {
    transfer_stop(t);
    *t = (Transfer){.ops = ops, .serial = t->serial, .may_repeat = may_repeat};
    list_init(&t->ready);

    int r = easy_init(&t->easy, request);
    CURL *curl = t->easy.curl;
    if (r == 0) {
        curl_easy_setopt(curl, CURLOPT_PRIVATE, t);
        curl_easy_setopt(curl, CURLOPT_SHARE, transfers.cookies);
        curl_easy_setopt(curl, CURLOPT_COOKIEFILE, "");
        /* Ask for no compression, which would delay events, but decode any that is used anyway. */
        curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity");
        curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
        curl_easy_setopt(curl, CURLOPT_HEADERDATA, t);
        curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
        curl_easy_setopt(curl, CURLOPT_WRITEDATA, t);
        curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, before_sending);
        curl_easy_setopt(curl, CURLOPT_PREREQDATA, t);
        r = curl_multi_add_handle(transfers.multi, curl) == CURLM_OK ? 0 : -ENOMEM;
    }
    if (r < 0)
        easy_clear(&t->easy);
    return r;
}

void transfer_stop(Transfer *t) {
    t->serial++;
    if (!transfer_is_running(t))
        return;
    curl_multi_remove_handle(transfers.multi, t->easy.curl);
    easy_clear(&t->easy);
    list_remove(&t->ready);
    buffer_clear(&t->inbox);
}
