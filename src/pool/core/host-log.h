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
    int64_t n_dropped;  /* records, for lack of room */
    int64_t n_refusals; /* and failures, since the pool has started */
    char *last_refusal; /* under the present settings, or NULL */
    time_t last_refusal_time;
    void (*changed)(struct HostLog *log);
} HostLog;

void host_log_init(HostLog *log);
void host_log_clear(HostLog *log);

/* Finds or adds the record, as the most recent. NULL without memory. */
HostRecord *host_log_touch(HostLog *log, const HostReport *report);

/* Returns a line for the log, or NULL if it was allowed or has been logged of late. */
const char *host_log_note(HostLog *log, const HostReport *report, Network network,
                          char *const *hosts);
void host_log_note_new_settings(HostLog *log);

/* Fills in "hosts", and in "network" the list to paste. */
void host_log_describe(const HostLog *log, json_object *out);
/* Names of hosts say what people do, so only the administrator gets those. */
void host_log_describe_refusals(const HostLog *log, json_object *server, bool for_administrator);

extern const char *const host_verdict_names[HOST_VERDICTS];
