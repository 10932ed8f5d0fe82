#include "tools.h"

#include <math.h>
#include <stdio.h>

#include "lib/base/clock.h"
#include "lib/base/list.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"

Slice tools_list(void) {
    /* clang-format off */
    return JSON_LITERAL([
        {"name": "echo", "description": "Returns the message.", "inputSchema": {
            "type": "object", "properties": {"message": {"type": "string"}},
            "required": ["message"]}, "annotations": {"readOnlyHint": true}},
        {"name": "add", "description": "Adds two numbers.", "inputSchema": {
            "type": "object", "properties": {"a": {"type": "number"}, "b": {"type": "number"}},
            "required": ["a", "b"]}, "annotations": {"readOnlyHint": true}},
        {"name": "slow", "description": "Takes its time, and reports progress.", "inputSchema": {
            "type": "object", "properties": {
                "seconds": {"type": "number", "minimum": 0, "maximum": 3600, "default": 3},
                "steps": {"type": "integer", "minimum": 1, "maximum": 1000, "default": 3}}},
            "annotations": {"readOnlyHint": true}}]);
    /* clang-format on */
}

/* A call of the slow tool. */
typedef struct SlowCall {
    List node;
    char *id, *progress_token;
    bool stateless;
    unsigned step, steps;
    usec_t interval, due;
} SlowCall;

static List jobs = LIST_INIT(jobs);

/* The request that a result answers. */
typedef struct DemoClient {
    Slice id;
    bool stateless;
} DemoClient;

/* `text` is a JSON string. */
static void write_text_result(Buffer *out, DemoClient client, Slice text, bool is_error) {
    jwrite_line(out, J_RESULT(client.id, J_IF(client.stateless, J_STRING("resultType", "complete")),
                              J_ARRAY("content", J_OBJECT(NULL, J_STRING("type", "text"),
                                                          J_RAW("text", text))),
                              J_IF(is_error, J_BOOL("isError", true))));
}

/* Returns NAN if the argument is present but is not a number. */
static double number_argument(Slice arguments, const char *name, double absent) {
    Slice value = jtext_find(arguments, name);

    return !value.data ? absent : jtext_is_number(value) ? strtod(value.data, NULL) : NAN;
}

static void call_echo(Buffer *out, DemoClient client, Slice arguments) {
    Slice message = jtext_find(arguments, "message");

    if (jtext_is_string(message))
        write_text_result(out, client, message, false);
    else
        write_text_result(out, client, JSON_LITERAL("message must be a string"), true);
}

static void call_add(Buffer *out, DemoClient client, Slice arguments) {
    double sum = number_argument(arguments, "a", NAN) + number_argument(arguments, "b", NAN);
    char text[40];

    snprintf(text, sizeof text, "\"%.15g\"", sum);
    write_text_result(out, client,
                      isnan(sum)
                      ? JSON_LITERAL("a and b must be numbers") : slice_of(text), isnan(sum));
}

static void job_free(SlowCall *job) {
    list_remove(&job->node);
    free(job->id);
    free(job->progress_token);
    free(job);
}

static void call_slow(Buffer *out, DemoClient client, const Message *request, Slice arguments) {
    double seconds = number_argument(arguments, "seconds", 3);
    double steps = number_argument(arguments, "steps", 3);

    if (!(seconds >= 0 && seconds <= 3600 && steps >= 1 && steps <= 1000)) {
        write_text_result(out, client,
                          JSON_LITERAL("seconds must be 0 to 3600, and steps 1 to 1000"), true);
        return;
    }

    SlowCall *job = calloc(1, sizeof *job);
    if (!job) {
        out->failed = true;
        return;
    }
    list_init(&job->node);
    list_append(&jobs, &job->node);
    job->id = slice_dup(client.id);
    job->stateless = client.stateless;
    job->progress_token = slice_dup(message_get_id(request, FIELD_META_PROGRESS_TOKEN));
    job->steps = (unsigned)steps;
    job->interval = (usec_t)(seconds * SECOND) / job->steps;
    job->due = clock_now() + job->interval;
    if (!job->id || !job->progress_token) {
        out->failed = true;
        job_free(job);
    }
}

void tools_call(Buffer *out, const Message *request) {
    Slice arguments = message_get(request, FIELD_ARGUMENTS);
    DemoClient client = {message_get(request, FIELD_ID), message_has(request, FIELD_META_VERSION)};
    char storage[8];
    Slice name = jtext_string_content(message_get(request, FIELD_NAME), storage, sizeof storage);

    if (slice_is(name, "echo")) {
        call_echo(out, client, arguments);
    } else if (slice_is(name, "add")) {
        call_add(out, client, arguments);
    } else if (slice_is(name, "slow")) {
        call_slow(out, client, request, arguments);
    } else {
        jsonrpc_write_error(out, client.id, JSONRPC_INVALID_PARAMS, "Unknown tool");
        buffer_append_char(out, '\n');
    }
}

void tools_cancel(Slice id) {
    LIST_FOREACH(SlowCall, job, &jobs, node)
        if (slice_is(id, job->id))
            job_free(job);
}

int tools_next_timeout(void) {
    usec_t first = UINT64_MAX;

    LIST_FOREACH(SlowCall, job, &jobs, node)
        first = MIN(first, job->due);
    return list_empty(&jobs) ? -1 : clock_msec_until(first);
}

void tools_advance(Buffer *out) {
    LIST_FOREACH(SlowCall, job, &jobs, node) {
        if (job->due > clock_now())
            continue;
        if (job->step == job->steps) {
            write_text_result(out, (DemoClient){slice_of(job->id), job->stateless},
                              JSON_LITERAL("done"), false);
            job_free(job);
            continue;
        }

        if (++job->step < job->steps)
            job->due += job->interval;
        if (*job->progress_token)
            jwrite_line(out,
                        J_NOTIFICATION("notifications/progress",
                                       J_RAW("progressToken", slice_of(job->progress_token)),
                                       J_INT("progress", job->step), J_INT("total", job->steps)));
    }
}
