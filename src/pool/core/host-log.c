#include "pool/core/host-log.h"

#include "lib/base/clock.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"

#define LOG_INTERVAL (60 * SECOND)

const char *const host_verdict_names[HOST_VERDICTS] = {"allowed", "unlisted",   "private",
                                                       "own",     "unresolved", "failed"};

void host_log_init(HostLog *log) {
    *log = (HostLog){0};
    list_init(&log->records);
}

void host_log_clear(HostLog *log) {
    LIST_FOREACH(HostRecord, record, &log->records, node)
        free(record);
    free(log->last_refusal);
    host_log_init(log);
}

static bool has_address(const HostReport *r) {
    return !ip_address_equal(&r->to.address, &(IpAddress){{0}});
}

/* Returns true if an allow list needs the host's address. Otherwise its name is enough. */
static bool goes_by_address(const HostReport *r) {
    return !*r->name || r->verdict == HOST_OWN ||
           (has_address(r) && !ip_address_is_public(&r->to.address));
}

static bool is_same_host(const HostReport *a, const HostReport *b) {
    return a->to.port == b->to.port && strcmp(a->name, b->name) == 0 &&
           (ip_address_equal(&a->to.address, &b->to.address) ||
            (!goes_by_address(a) && !goes_by_address(b)));
}

static HostRecord *find(const HostLog *log, const HostReport *report) {
    LIST_FOREACH(HostRecord, record, &log->records, node)
        if (is_same_host(&record->report, report))
            return record;
    return NULL;
}

HostRecord *host_log_touch(HostLog *log, const HostReport *report) {
    HostRecord *record = find(log, report);

    if (!record) {
        bool is_full = log->count == HOST_LOG_MAX;

        if (!(record = is_full ? CONTAINER_OF(log->records.prev, HostRecord, node)
                               : calloc(1, sizeof *record)))
            return NULL;
        if (is_full)
            list_remove(&record->node);
        *record = (HostRecord){0};
        list_init(&record->node);
        log->count += !is_full;
        log->n_dropped += is_full;
    }
    record->report = *report;
    list_prepend(&log->records, &record->node);
    return record;
}

static void write_item(Buffer *out, const HostReport *r) {
    IpText text;

    host_item_write(out, goes_by_address(r) ? ip_address_format(&r->to.address, &text) : r->name,
                    r->to.port);
}

static void write_refusal(Buffer *out, const HostReport *r, Network network, char *const *hosts) {
    AUTO_BUFFER Buffer item = {0};
    IpText text;

    buffer_printf(out, "%s:%u ", host_report_host(r, &text), r->to.port);
    if (r->verdict == HOST_FAILED) {
        text_write_escaped(out, slice_of(r->cause));
        return;
    }
    write_item(&item, r);
    buffer_printf(out, "is refused");
    if (r->verdict == HOST_UNRESOLVED && host_list_has(hosts, slice_of(r->name), r->to.port)) {
        buffer_printf(out,
                      ", since this host cannot resolve it, and no proxy is set for that port");
        return;
    }
    if (r->verdict == HOST_PRIVATE && *r->name)
        buffer_printf(out, ", since it is at the private address %s",
                      ip_address_format(&r->to.address, &text));
    else if (r->verdict == HOST_OWN)
        buffer_printf(out, ", since %s is an address of this host",
                      ip_address_format(&r->to.address, &text));
    else if (r->verdict == HOST_UNRESOLVED)
        buffer_printf(out, ", since this host cannot resolve it, and the proxy is asked by name "
                           "only for a listed one");
    else if (network == NETWORK_OPEN)
        buffer_printf(out, ", since with sandbox.secrets a sandbox has a loopback of its own");
    buffer_printf(out, "; to allow it, add \"%s\" to sandbox.network", buffer_string(&item));
    if (network == NETWORK_OPEN)
        buffer_printf(out, ", in a list with \"public\" and the private hosts that it needs");
    else if (network == NETWORK_PUBLIC && !hosts)
        buffer_printf(out, ", as in [\"public\", \"%s\"]", buffer_string(&item));
}

const char *host_log_note(HostLog *log, const HostReport *report, Network network,
                          char *const *hosts) {
    HostRecord *record = host_log_touch(log, report);
    AUTO_BUFFER Buffer line = {0};
    usec_t now = clock_now();

    if (!record)
        return NULL;
    record->attempts += report->verdict != HOST_FAILED;
    record->last = time(NULL);
    if (log->changed)
        log->changed(log);
    if (report->verdict == HOST_ALLOWED)
        return NULL;

    write_refusal(&line, report, network, hosts);
    free(log->last_refusal);
    log->last_refusal = buffer_take(&line);
    log->last_refusal_time = record->last;
    log->n_refusals++;
    if (record->logged_at > 0 && now - record->logged_at < LOG_INTERVAL)
        return NULL;
    record->logged_at = now;
    return log->last_refusal;
}

void host_log_note_new_settings(HostLog *log) {
    free(TAKE_PTR(log->last_refusal));
    LIST_FOREACH(HostRecord, record, &log->records, node)
        record->logged_at = 0;
}

static void add_item(char ***items, const char *host, unsigned port) {
    AUTO_BUFFER Buffer item = {0};

    host_item_write(&item, host, port);
    if (!item.failed && !strv_contains(*items, item.data))
        strv_push(items, buffer_slice(&item));
}

static void describe_record(const HostRecord *record, json_object *out) {
    const HostReport *r = &record->report;
    AUTO_BUFFER Buffer item = {0};
    IpText text;

    write_item(&item, r);
    jtree_put_text(out, "host", slice_of(host_report_host(r, &text)));
    jtree_put_int(out, "port", r->to.port);
    if (has_address(r))
        jtree_put_text(out, "address", slice_of(ip_address_format(&r->to.address, &text)));
    jtree_put_bool(out, "allowed", r->verdict == HOST_ALLOWED || r->verdict == HOST_FAILED);
    if (r->verdict != HOST_ALLOWED)
        jtree_put_text(out, "reason", slice_of(host_verdict_names[r->verdict]));
    jtree_put_text(out, "item", buffer_slice(&item));
    jtree_put_int(out, "attempts", record->attempts);
    jtree_put_int(out, "last", record->last);
}

/*
 * Prompt injection can send a tool to this host or its private network, so those refusals are left
 * out of the list to paste.
 */
void host_log_describe(const HostLog *log, json_object *out) {
    json_object *hosts = jtree_add_array(out, "hosts");
    AUTO_STRV char **items = NULL;
    IpText text;

    LIST_FOREACH(HostRecord, record, &log->records, node) {
        const HostReport *r = &record->report;

        describe_record(record, jtree_add_object(hosts, NULL));
        if (r->verdict == HOST_PRIVATE || r->verdict == HOST_OWN)
            continue;
        if (*r->name)
            add_item(&items, r->name, r->to.port);
        if (goes_by_address(r))
            add_item(&items, ip_address_format(&r->to.address, &text), r->to.port);
    }
    strv_sort(items);

    json_object *list = jtree_add_array(out, "network");
    for (char **item = items; item && *item; item++)
        jtree_append(list, json_object_new_string(*item));
    jtree_put_int(out, "dropped", log->n_dropped);
}

void host_log_describe_refusals(const HostLog *log, json_object *server, bool for_administrator) {
    jtree_put_int(server, "refusedConnections", log->n_refusals);
    if (!log->last_refusal || !for_administrator)
        return;

    json_object *last = jtree_add_object(server, "lastRefusal");
    jtree_put_text(last, "message", slice_of(log->last_refusal));
    jtree_put_int(last, "time", log->last_refusal_time);
}
