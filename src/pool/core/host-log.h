/* The hosts that a server's sandboxes have tried to reach, for 'mcp-relay hosts' and the status. */
#pragma once

#include "lib/base/list.h"
#include "lib/contract/egress.h"
#include "lib/json/json-tree.h"

#define HOST_LOG_MAX 1000

typedef struct HostRecord {
    List node;
    HostReport report; /* of the last attempt */
    int64_t attempts;
    time_t last;
    usec_t logged_at;
} HostRecord;

typedef struct HostLog {
    List records; /* the most recent first */
    size_t count;
    int64_t n_dropped;  /* records dropped for lack of room */
    int64_t n_refusals; /* refused and failed connections since the pool started */
    char *last_refusal; /* under the present settings, or NULL */
    time_t last_refusal_time;
    void (*changed)(struct HostLog *log);
} HostLog;

void host_log_init(HostLog *log);
void host_log_clear(HostLog *log);

/* Finds or adds the record, and makes it the most recent. Returns NULL if out of memory. */
HostRecord *host_log_touch(HostLog *log, const HostReport *report);

/* Records an attempt. Returns a line to log, or NULL if it was allowed or logged recently. */
const char *host_log_note(HostLog *log, const HostReport *report, Network network,
                          char *const *hosts);
void host_log_note_new_settings(HostLog *log);

/* Adds "hosts", and as "network" a list that can be pasted into sandbox.network. */
void host_log_describe(const HostLog *log, json_object *out);
/* Host names reveal what users do, so only the administrator gets them. */
void host_log_describe_refusals(const HostLog *log, json_object *server, bool for_administrator);

extern const char *const host_verdict_names[HOST_VERDICTS];
