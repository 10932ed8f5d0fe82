/*
 * Memory accounting for large bodies that are still arriving. Clients control how long that takes,
 * so when memory runs short the uploader that holds the most is refused, and not whoever happens to
 * send next.
 */
#include "front/pools/route.h"
#include "front/transport/transport-private.h"
#include "lib/base/log.h"

/* Smaller bodies are accepted regardless of memory use: a cancellation may be what frees memory. */
#define SMALL_BODY (16 * KIB)

/* One user's uploads to one pool. Freed with the last of them. */
struct Uploader {
    List node;
    char *user, *pool;
    List uploads; /* of Upload, oldest first */
    size_t size;
};

static void uploader_free(Uploader *u) {
    list_remove(&u->node);
    free(u->user);
    free(u->pool);
    free(u);
}

static Uploader *uploader_of(const McpRequest *r) {
    Front *front = r->front;
    Slice user = buffer_slice(&r->identity.user);
    Route route;
    bool is_routed =
        route_find(&front->pools, front->config, r->head->route, &route) == ROUTE_FOUND;
    const char *pool = is_routed ? route.link->name : "";

    LIST_FOREACH(Uploader, known, &front->uploaders, node)
        if (slice_is(user, known->user) && strcmp(pool, known->pool) == 0)
            return known;

    Uploader *u = malloc(sizeof *u);
    if (!u)
        return NULL;
    *u = (Uploader){.user = slice_dup(user), .pool = strdup(pool)};
    list_init(&u->node);
    list_init(&u->uploads);
    list_append(&front->uploaders, &u->node);
    if (!u->user || !u->pool)
        uploader_free(TAKE_PTR(u));
    return u;
}

void upload_end(McpRequest *r) {
    Uploader *u = TAKE_PTR(r->upload.uploader);

    if (!u)
        return;
    u->size -= r->upload.size;
    list_remove(&r->upload.node);
    if (list_empty(&u->uploads))
        uploader_free(u);
}

void mcp_request_log_no_room(const McpRequest *r, const char *why) {
    Slice user = buffer_slice(&r->identity.user);

    log_limited("a message of \"%.*s\" is turned away: %s (maxMessageSize)",
                SLICE_ARGS(user.size > 0 ? user : r->head->remote_address), why);
}

static McpRequest *next_to_refuse(const McpRequest *r) {
    const Uploader *largest = r->upload.uploader;

    LIST_FOREACH(Uploader, u, &r->front->uploaders, node)
        if (u->size > largest->size)
            largest = u;
    return CONTAINER_OF(largest->uploads.prev, McpRequest, upload.node);
}

bool upload_make_room(void *request, size_t size) {
    McpRequest *r = request;
    Upload *upload = &r->upload;

    if (size <= SMALL_BODY)
        return true;
    if (!upload->uploader) {
        *upload = (Upload){.uploader = uploader_of(r), .node = LIST_INIT(upload->node)};
        if (!upload->uploader) {
            http_request_refuse(r->http, HTTP_UNAVAILABLE,
                                "Unavailable: the relay is out of memory");
            return false;
        }
        list_append(&upload->uploader->uploads, &upload->node);
    }
    upload->uploader->size += size - upload->size;
    upload->size = size;

    while (buffer_memory_in_use() > shared_settings_memory_budget(&r->front->shared)) {
        const McpRequest *refused = next_to_refuse(r);
        bool is_this_one = refused == r;

        mcp_request_log_no_room(refused, "too much is waiting in memory");
        http_request_refuse(refused->http, HTTP_UNAVAILABLE,
                            "The relay holds too many large messages");
        if (is_this_one)
            return false;
    }
    return true;
}
