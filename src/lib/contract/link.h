/*
 * The link between the front and a pool: frames on one Unix connection, in the host's byte order.
 *
 * Each HTTP request that needs the pool is an exchange, numbered by the front. Messages travel as
 * DATA frames of bounded size, against credit that the receiver grants per exchange. So both sides
 * can always read the link, and an exchange that stalls holds up no other. Frames for an exchange
 * that the receiver has finished with are ignored.
 */
#pragma once

#include "lib/base/queue.h"
#include "lib/contract/edge.h"
#include "lib/contract/version.h"
#include "lib/http/event-id.h"
#include "lib/json/json-tree.h"
#include "lib/json/json-writer.h"

#define LINK_DATA_MAX (32 * KIB)
#define LINK_PAYLOAD_MAX (4 * MIB)
#define LINK_WINDOW (256 * KIB)

typedef enum LinkType {
    /* Either way. */
    LINK_HELLO = 1, /* the pool's first, and after a reload; value: CONTRACT_VERSION; payload: see
                       contract/link.h */
    LINK_DATA,      /* value: the size of the whole message; serial: the request that it answers */
    LINK_CREDIT,    /* value: bytes, frame headers included */
    /* From the front. */
    LINK_OPEN,  /* value: a LinkOperation; payload: LinkOpen. A POST's body follows as DATA */
    LINK_CLOSE, /* the client is gone; value: LINK_REVOKED if its calls must not go on */
    /* From the pool. */
    LINK_SESSION,   /* payload: a session id, or nothing to take it back. It also starts a stream */
    LINK_PENDING,   /* serial: a request that this GET is to answer; payload: its id */
    LINK_CANCELLED, /* serial: a pending request that needs no answer */
    LINK_END,       /* value: a LinkOutcome; payload: the cause, as text */
    /* For streams. */
    LINK_OPENED, /* from the front: a POST's response has turned into events, since it is slow */
    LINK_STREAM, /* from the pool: events have ids, counted on from the EventCursor in the payload;
                    value: whether to send that place at once, as an event with no data */
    LINK_STATUS, /* from the pool; value: the HTTP status for the reply that follows */

    /*
     * Only to the hub, and in no exchange: a server's lists may have changed. Value: which of them;
     * payload: its name, a line end, and a user if only that one's are concerned.
     */
    LINK_CHANGED,
} LinkType;

/*
 * A request is pending until its answer has been sent. If the exchange ends first, the front
 * answers it with an error. Frames name it by a serial number, which is never 0: in a POST to /mcp
 * its place in the body, and on HTTP+SSE one that the pool counts for each session.
 */

enum {
    LINK_FIRST = 1 << 0,      /* DATA */
    LINK_LAST = 1 << 1,       /* DATA */
    LINK_CAN_STREAM = 1 << 2, /* OPEN: the response can carry more than the replies */
    LINK_DRAINING = 1 << 3,   /* OPEN: only what continues earlier work may be served */
    LINK_ANY_NODE = 1 << 4,   /* OPEN: the user's other sessions may be on another node */
    LINK_CHOSEN_ID =
        1 << 5, /* OPEN, from the hub: a new session gets the given id; see LINK_MOVED */
    LINK_ANY_PROFILE =
        1 << 6, /* OPEN of LINK_CACHED_LIST: what a client with no capabilities gets will do */
    LINK_KILLS = 1 << 7, /* OPEN of LINK_MCP_DELETE, from the hub: it is an administrator's doing */
};

#define RELAY_STOPPING "the relay is shutting down"

#define LINK_REVOKED 1
#define LINK_REVOKED_CAUSE \
    "the caller's token has expired or has been revoked, or their groups have changed"

typedef enum LinkOperation {
    LINK_MCP_POST = 1,
    LINK_MCP_GET,
    LINK_MCP_DELETE,
    LINK_SSE_GET,
    LINK_SSE_POST,
    LINK_HEALTH,
    LINK_STATELESS_POST,
    /* From the hub: one request, to be answered from what the server last said, or with LINK_GONE.
     * The payload of that is a digest in hex, if others with the same one could use its answer. */
    LINK_CACHED_LIST,
} LinkOperation;

typedef enum LinkOutcome {
    LINK_DONE,
    LINK_BAD_REQUEST,
    LINK_FORBIDDEN,
    LINK_NOT_FOUND,
    LINK_UNAVAILABLE,
    LINK_MOVED,    /* another exchange has taken over its stream and its pending requests; or under
                      LINK_CHOSEN_ID, that session is there already */
    LINK_GONE,     /* the stream that it wanted to resume is over, or forgotten */
    LINK_TOO_FAST, /* serial: the seconds to wait */
    LINK_NOT_ALLOWED, /* payload: the OAuth scopes that would help */
    LINK_ELSEWHERE,   /* because of one of those two flags. No server has seen it */
} LinkOutcome;

typedef struct LinkHeader {
    uint32_t size, exchange, serial, value;
    uint16_t type, flags;
} LinkHeader;

typedef struct LinkFrame {
    LinkHeader header;
    Slice payload;
} LinkFrame;

static inline bool link_operation_has_body(LinkOperation operation) {
    return operation == LINK_MCP_POST || operation == LINK_SSE_POST ||
           operation == LINK_STATELESS_POST || operation == LINK_CACHED_LIST;
}

/* Fills in the header's size. */
void link_write(Queue *out, LinkHeader header, Slice payload);

/* A zeroed decoder is ready for a connection. */
typedef struct LinkDecoder {
    Buffer partial;
    bool delivered;
} LinkDecoder;

/* Returns 1 with a frame that is valid until the next call, 0 for more input, or an errno. */
int link_decode(LinkDecoder *d, Slice *input, LinkFrame *frame);
void link_decoder_clear(LinkDecoder *d);

/* Each field is sent with its size in front. */
typedef struct LinkOpen {
    Slice server, session, protocol_version, address;
    Slice user;
    Slice cursor; /* an EventCursor, from Last-Event-ID */
    Slice param_headers;
    Slice claims, env_headers; /* as in a Caller */
    Slice handshake;           /* for LINK_CACHED_LIST: the params of the client's "initialize" */
    Slice traceparent;
} LinkOpen;

#define LINK_FIELD_MAX UINT16_MAX

static inline bool link_parse_cursor(Slice bytes, EventCursor *cursor) {
    slice_copy_to(cursor, slice_head(bytes, sizeof *cursor));
    return bytes.size == sizeof *cursor;
}

void link_write_open(Queue *out, LinkHeader header, const LinkOpen *open);
int link_parse_open(Slice payload, LinkOpen *open);

/* The frames of one exchange that wait for credit. A zeroed one has the whole window. */
typedef struct LinkSender {
    Queue backlog;
    size_t in_flight;
    size_t n_messages; /* in the backlog */
} LinkSender;

/* These queue behind the backlog, and pass on to `out` what the credit allows. */
void link_send_message(LinkSender *s, Queue *out, LinkHeader header, const Rope *message);
void link_send_frame(LinkSender *s, Queue *out, LinkHeader header, Slice payload);
void link_sender_credit(LinkSender *s, Queue *out, size_t credit);

/* Grants credit for the bytes in *consumed, once there are enough to be worth a frame. */
void link_grant(Queue *out, uint32_t exchange, size_t *consumed);

static inline size_t link_frame_cost(const LinkHeader *header) {
    return sizeof *header + header->size;
}

/* The payload of a pool's LINK_HELLO: its catalog of servers. */

typedef enum Endpoint {
    ENDPOINT_MCP,
    ENDPOINT_SSE,
    ENDPOINT_MESSAGE,
    ENDPOINT_COUNT,
} Endpoint;

/* "mcp", "sse", "message": the keys of the `paths` setting. */
extern const char *const endpoint_names[ENDPOINT_COUNT];

typedef struct CatalogEntry {
    char *name;
    char *paths[ENDPOINT_COUNT];
    char **headers; /* those that `headerEnv` names */
    bool any_json;  /* messages need not be JSON-RPC, and calls are not tracked */
    bool stateless; /* it takes LINK_STATELESS_POST, and calls with no session */
    bool json_only; /* no reply is sent as a stream */
    bool is_remote; /* it has a URL, and gives way to any other server of its name */

    /* For the hub.  */
    char *prefix;
    char **allow;
    bool only_allowed;
    bool is_by_user; /* a user's sessions share a process */
    usec_t session_timeout, reconnect_timeout;
} CatalogEntry;

/* The servers of a pool. */
typedef struct Catalog {
    CatalogEntry *entries;
    size_t n_entries;
    char via[24]; /* see VIA_HEADER */
} Catalog;

/* Whether the two would be the same member of a hub. */
bool catalog_entry_is_same_member(const CatalogEntry *a, const CatalogEntry *b);

/* Fills a zeroed entry, which must be cleared also after a failure. */
int catalog_entry_copy(CatalogEntry *to, const CatalogEntry *from);
void catalog_entry_clear(CatalogEntry *entry);

void catalog_write(Buffer *out, const Catalog *catalog);
int catalog_parse(Slice text, Catalog *catalog);
void catalog_clear(Catalog *catalog);

/* The payload of the front's LINK_HELLO: the settings that it shares with the pools and the hub. */

typedef struct SharedSettings {
    size_t max_message_size;
    bool audit, traces, has_auth;
    NodeTag node;
    bool draining; /* this and the next are only shown, by 'mcp-relay status' */
    char public_url[512];
} SharedSettings;

/*
 * As the payload of the front's LINK_HELLO. To the hub it also has
 * "hubs". The hub's own to a pool is HUB_HELLO, since the pool has the terms from the front.
 */
json_object *shared_settings_to_json(const SharedSettings *shared);
int shared_settings_parse(Slice text, SharedSettings *shared);

#define HUB_HELLO JSON_LITERAL({"isHub":true})

/* How much either daemon may hold in messages and calls before it turns large ones away. */
static inline size_t shared_settings_memory_budget(const SharedSettings *shared) {
    return MAX(256 * MIB, 8 * shared->max_message_size);
}

/* And before a pool turns small ones away too. */
static inline size_t shared_settings_memory_limit(const SharedSettings *shared) {
    return shared_settings_memory_budget(shared) + shared_settings_memory_budget(shared) / 4;
}

/* How many times over a server's unread input fills its limit. From 1 on, it gets no more work. */
static inline size_t shared_settings_congestion(const SharedSettings *shared, size_t unread) {
    return unread / MAX(shared->max_message_size, MIB);
}
