#include "status/metrics.h"

#include <inttypes.h>

typedef struct Family Family;

/* Writes a family's samples for one server or pool. `labels` has no braces. */
typedef void (*WriteSamples)(Buffer *out, const Family *family, const char *labels,
                             json_object *server);

struct Family {
    const char *name, *type, *key;
    WriteSamples write;
    const char *help;
};

static void write_label(Buffer *out, const char *name, const char *value) {
    buffer_printf(out, "%s%s=\"", out->size > 0 ? "," : "", name);
    for (; *value; value++)
        if (*value == '\\' || *value == '"' || *value == '\n')
            buffer_printf(out, "\\%c", *value == '\n' ? 'n' : *value);
        else
            buffer_append_char(out, *value);
    buffer_append_char(out, '"');
}

static void write_sample(Buffer *out, const char *name, const char *labels, int64_t value) {
    buffer_printf(out, "mcp_relay_%s{%s} %" PRId64 "\n", name, labels, value);
}

static void write_number(Buffer *out, const Family *f, const char *labels, json_object *object) {
    write_sample(out, f->name, labels, jtree_get_int(object, f->key));
}

static void write_health(Buffer *out, const Family *f, const char *labels, json_object *server) {
    write_sample(out, f->name, labels, strcmp(jtree_get_string(server, f->key), "failing") != 0);
}

static void write_errors(Buffer *out, const Family *f, const char *labels, json_object *server) {
    json_object *errors = jtree_member(server, f->key, json_type_object);

    if (!errors)
        return;
    json_object_object_foreach(errors, cause, count) {
        AUTO_BUFFER Buffer all = {0};

        buffer_append(&all, slice_of(labels));
        write_label(&all, "cause", cause);
        write_sample(out, f->name, buffer_string(&all), json_object_get_int64(count));
    }
}

static void write_latency(Buffer *out, const Family *f, const char *labels, json_object *server) {
    json_object *latency = jtree_member(server, f->key, json_type_object);
    int64_t calls = jtree_get_int(server, "calls");

    JTREE_FOREACH(bucket, jtree_member(latency, "buckets", json_type_array))
        buffer_printf(out, "mcp_relay_%s_bucket{%s,le=\"%g\"} %" PRId64 "\n", f->name, labels,
                      jtree_get_double(bucket, "upToSeconds"), jtree_get_int(bucket, "calls"));
    buffer_printf(out, "mcp_relay_%s_bucket{%s,le=\"+Inf\"} %" PRId64 "\n", f->name, labels, calls);
    buffer_printf(out, "mcp_relay_%s_sum{%s} %f\n", f->name, labels,
                  jtree_get_double(latency, "totalSeconds"));
    buffer_printf(out, "mcp_relay_%s_count{%s} %" PRId64 "\n", f->name, labels, calls);
}

static void write_up(Buffer *out, const Family *f, const char *labels, json_object *pool) {
    write_sample(out, f->name, labels, !*jtree_get_string(pool, f->key));
}

static void write_flag(Buffer *out, const Family *f, const char *labels, json_object *pool) {
    write_sample(out, f->name, labels, jtree_get_bool(pool, f->key));
}

static void write_length(Buffer *out, const Family *f, const char *labels, json_object *pool) {
    write_sample(out, f->name, labels,
                 (int64_t)jtree_length(jtree_member(pool, f->key, json_type_array)));
}

static const Family of_pools[] = {
    {"pool_up", "gauge", "problem", write_up, "Whether the pool answers and has a configuration."},
    {"pool_outdated", "gauge", "outdated", write_flag,
     "Whether it runs code from before an upgrade."},
    {"pool_entries_refused", "gauge", "refusedEntries", write_length,
     "Entries that are not served, for a key that is not safe to ignore."},
    {"pool_draining", "gauge", "draining", write_flag, "Whether its node refuses new sessions."},
    {"pool_processes_max", "gauge", "maxProcesses", write_number, "The cap on all its processes."},
    {"pool_memory_available_bytes", "gauge", "memoryAvailableBytes", write_number,
     "Memory that the host and its unit have left."},
};

static const Family of_servers[] = {
    {"server_healthy", "gauge", "health", write_health,
     "0 from a failure to start or to answer, until the server is seen to work."},
    {"calls_total", "counter", "calls", write_number, "Requests from clients that have ended."},
    {"errors_total", "counter", "errors", write_errors,
     "Requests that failed or were turned away."},
    {"call_duration_seconds", "histogram", "latency", write_latency, "How long requests took."},
    {"calls_in_flight", "gauge", "callsInFlight", write_number,
     "Requests that wait for an answer."},
    {"calls_held", "gauge", "heldCalls", write_number, "Those of them that wait for approval."},
    {"sessions", "gauge", "sessions", write_number, "Open sessions."},
    {"streams", "gauge", "streams", write_number, "Open GET streams and listens."},
    {"processes", "gauge", "processes", write_number, "Processes that start, run or stop."},
    {"spares", "gauge", "spares", write_number, "Processes that wait for their first client."},
    {"processes_max", "gauge", "maxProcesses", write_number, "The cap on its processes."},
    {"memory_bytes", "gauge", "memoryBytes", write_number, "Resident memory of all process trees."},
    {"tools_withheld", "gauge", "withheldTools", write_number,
     "Tools that are new or have changed, and wait for approval."},
    {"starts_total", "counter", "starts", write_number, "Processes that were started."},
    {"failed_starts_total", "counter", "failedStarts", write_number, "Starts that failed."},
    {"evictions_total", "counter", "evictions", write_number,
     "Idle processes stopped to make room."},
    {"revivals_total", "counter", "revivals", write_number,
     "Processes started for a session that had lost its own."},
};

/* `server` is NULL in a family about pools. */
static void write_member(Buffer *out, const Family *f, json_object *pool, json_object *server) {
    AUTO_BUFFER Buffer labels = {0};

    write_label(&labels, "pool", jtree_get_string(pool, "name"));
    if (server)
        write_label(&labels, "server", jtree_get_string(server, "name"));
    f->write(out, f, buffer_string(&labels), server ?: pool);
}

static void write_heading(Buffer *out, const Family *f) {
    buffer_printf(out, "# HELP mcp_relay_%s %s\n# TYPE mcp_relay_%s %s\n", f->name, f->help,
                  f->name, f->type);
}

void metrics_write(Buffer *out, json_object *pools) {
    for (const Family *f = of_pools; f < of_pools + ELEMENTSOF(of_pools); f++) {
        write_heading(out, f);
        JTREE_FOREACH(pool, pools)
            write_member(out, f, pool, NULL);
    }
    for (const Family *f = of_servers; f < of_servers + ELEMENTSOF(of_servers); f++) {
        write_heading(out, f);
        JTREE_FOREACH(pool, pools)
            JTREE_FOREACH(server, jtree_member(pool, "servers", json_type_array))
                write_member(out, f, pool, server);
    }
}

void metrics_write_telemetry(Buffer *out, json_object *pools, json_object *telemetry) {
    static const Family families[] = {
        {"spans_exported_total", "counter", "exportedSpans", NULL,
         "Spans that the collector has taken."},
        {"spans_dropped_total", "counter", "droppedSpans", NULL,
         "Spans that it has refused, or for which there was no room."},
        {"calls_uncounted_total", "counter", "uncountedCalls", NULL,
         "Tool calls that are missing from usage."},
        {"calls_unrecorded_total", "counter", "unrecordedCalls", NULL,
         "Tool calls that are missing from the call record."},
        {"notifications_sent_total", "counter", "sentNotifications", NULL,
         "Events that the receiver of notify has taken."},
        {"notifications_dropped_total", "counter", "droppedNotifications", NULL,
         "Events that it has refused for good."},
    };

    for (const Family *f = families; f < families + ELEMENTSOF(families); f++) {
        int64_t sum = jtree_get_int(telemetry, f->key);

        JTREE_FOREACH(pool, pools)
            sum += jtree_get_int(pool, f->key);
        write_heading(out, f);
        buffer_printf(out, "mcp_relay_%s %" PRId64 "\n", f->name, sum);
    }
}
