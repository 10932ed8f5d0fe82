/*
 * The link between the front and a pool: frames on one Unix connection, in host byte order.
 *
 * Each HTTP request that needs the pool is an exchange, numbered by the front. Messages travel as
 * DATA frames of bounded size, under flow control: the receiver grants credit per exchange. So both
 * sides can always read the link, and a stalled exchange blocks no other. Frames for an exchange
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
    /* In both directions. */

    /*
     * Sent first by the pool, and again after a reload. Value: CONTRACT_VERSION. Payload: a Catalog
     * from the pool, SharedSettings from the front.
     */
    LINK_HELLO = 1,
    LINK_DATA,   /* value: the size of the whole message; serial: the request that it answers */
    LINK_CREDIT, /* value: bytes, including frame headers */
    /* From the front. */
    LINK_OPEN,  /* value: a LinkOperation; payload: LinkOpen. A POST's body follows as DATA */
    LINK_CLOSE, /* the client is gone; value: LINK_REVOKED if its calls must be stopped */
    /* From the pool. */
    LINK_SESSION,   /* payload: a session id, or empty to withdraw it. Also starts a stream */
    LINK_PENDING,   /* serial: a request that this GET is to answer; payload: its id */
    LINK_CANCELLED, /* serial: a pending request that no longer needs an answer */
    LINK_END,       /* value: a LinkOutcome; payload: the cause, as text */
    /*
     * Value: 1 while the exchange's call is held, and must not run if its client leaves; then 0.
     * The hub ends such a request itself, since its pool cannot see the client.
     */
    LINK_HELD,
    /* For streams. */
    LINK_OPENED, /* from the front: a slow POST's response has become an event stream */
    /*
     * From the pool: events get ids, counted on from the EventCursor in the payload. Value: whether
     * to send that position at once, as an event with no data.
     */
    LINK_STREAM,
    LINK_STATUS, /* from the pool; value: the HTTP status for the reply that follows */

    /*
     * Only to the hub, outside any exchange: a server's lists may have changed. Value: which lists.
     * Payload: the server's name, a newline, and a user if only that user's lists are affected.
     */
    LINK_CHANGED,
    /* For LINK_LIST, before the reply. Payload: its ListTag. */
    LINK_TAG,

    /*
     * From a pool that is starting or restarting, outside any exchange: new requests are to wait
     * for its next LINK_HELLO, or for that of its successor. Value: for how many ms at most.
     */
    LINK_PAUSE,
    LINK_PAUSED, /* the answer, on a link that was in use: no further exchange will be opened */
} LinkType;

/*
 * A request is pending until its answer has been sent. If the exchange ends first, the front
 * answers it with an error. Frames refer to it by a serial number, which is never 0: in a POST to
 * /mcp its position in the body, and on HTTP+SSE a counter that the pool keeps for each session.
 */

enum {
    LINK_FIRST = 1 << 0,      /* DATA */
    LINK_LAST = 1 << 1,       /* DATA */
    LINK_CAN_STREAM = 1 << 2, /* OPEN: the response can carry more than the replies */
    LINK_DRAINING = 1 << 3,   /* OPEN: serve only requests that continue earlier work */
    LINK_ANY_NODE = 1 << 4,   /* OPEN: the user's other sessions may be on another node */
    LINK_CHOSEN_ID = 1 << 5,  /* OPEN, from the hub: a new session gets this id; see LINK_MOVED */
    /* OPEN, from the hub: what is cached for another kind of client will do, and nothing may start
     */
    LINK_ANY_PROFILE = 1 << 6,
    LINK_KILLS = 1 << 7, /* OPEN of LINK_MCP_DELETE, from the hub: killed by an administrator */
    LINK_HAS_WAITED = 1 << 8, /* OPEN of LINK_LIST, after LINK_ASK_AGAIN */
};

#define RELAY_STOPPING "the relay is shutting down"

#define LINK_REVOKED 1
#define LINK_REVOKED_CAUSE \
    "the caller's token has expired or has been revoked, or their access has changed"

typedef enum LinkOperation {
    LINK_MCP_POST = 1,
    LINK_MCP_GET,
    LINK_MCP_DELETE,
    LINK_SSE_GET,
    LINK_SSE_POST,
    LINK_HEALTH,
    LINK_STATELESS_POST,
    /*
     * From the hub: a handshake or a list, as the caller would get it, with no session. If the hub
     * knows the reply's tag, only that is sent. LINK_GONE means that it takes a session, or with
     * LINK_ANY_PROFILE that nothing is cached. LINK_UNAVAILABLE means overload.
     */
    LINK_LIST,
} LinkOperation;

typedef enum LinkOutcome {
    LINK_DONE,
    LINK_BAD_REQUEST,
    LINK_FORBIDDEN,
    LINK_NOT_FOUND,
    LINK_UNAVAILABLE,
    /*
     * Another exchange has taken over the stream and its pending requests; or, with LINK_CHOSEN_ID,
     * the session already exists.
     */
    LINK_MOVED,
    LINK_GONE,           /* the stream to resume has ended or expired */
    LINK_RATE_LIMITED,   /* rate limited; serial: the seconds to wait */
    LINK_NOT_ALLOWED,    /* payload: the OAuth scopes that would grant access */
    LINK_TRY_OTHER_NODE, /* refused due to LINK_DRAINING or LINK_ANY_NODE; no server has seen it */
    /* Only for LINK_LIST. */
    LINK_ASK_AGAIN,     /* the list has come, or is still on its way */
    LINK_SERVER_LATE,   /* the server itself is slow. LINK_CHANGED follows once it has answered */
    LINK_SERVER_FAILED, /* the payload says why */
} LinkOutcome;

/* Equal tags of one server mean equal results, as with an ETag. 0 is none. */
typedef uint64_t ListTag;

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
           operation == LINK_STATELESS_POST || operation == LINK_LIST;
}

/* Fills in the header's size. */
void link_write(Queue *out, LinkHeader header, Slice payload);

/* A zeroed decoder is ready for a connection. */
typedef struct LinkDecoder {
    Buffer partial;
    bool delivered;
} LinkDecoder;

/*
 * Returns 1 with a frame that is valid until the next call, 0 if it needs more input, or a negative
 * errno.
 */
int link_decode(LinkDecoder *d, Slice *input, LinkFrame *frame);
void link_decoder_clear(LinkDecoder *d);

/* The payload of LINK_OPEN. Each field is sent with a length prefix. */
typedef struct LinkOpen {
    Slice server, session, protocol_version, address;
    Slice user;
    Slice cursor; /* an EventCursor, from Last-Event-ID */
    Slice param_headers;
    Slice claims, env_headers; /* as in a Caller */
    Slice handshake;           /* for LINK_LIST: the params of the client's "initialize" */
    Slice traceparent;
    Slice known_tags; /* for LINK_LIST: an array of ListTag */
} LinkOpen;

#define LINK_FIELD_MAX UINT16_MAX

static inline bool link_parse_cursor(Slice bytes, EventCursor *cursor) {
    slice_copy_to(cursor, slice_head(bytes, sizeof *cursor));
    return bytes.size == sizeof *cursor;
}

void link_write_open(Queue *out, LinkHeader header, const LinkOpen *open);
int link_parse_open(Slice payload, LinkOpen *open);

/* The frames of one exchange that wait for credit. A zeroed LinkSender has the whole window. */
typedef struct LinkSender {
    Queue backlog;
    size_t in_flight;
    size_t n_messages; /* in the backlog */
} LinkSender;

/* These queue behind the backlog, and move to `out` as much as the credit allows. */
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
    char **headers; /* the headers that `headerEnv` names */
    bool any_json;  /* messages need not be JSON-RPC, and calls are not tracked */
    bool stateless; /* accepts LINK_STATELESS_POST, and calls with no session */
    bool json_only; /* no reply is sent as a stream */
    bool is_remote; /* has a URL, and yields to any other server of the same name */

    /* For the hub. */
    char *prefix;
    char **allow;
    bool only_allowed;
    bool is_by_user;     /* a user's sessions share a process */
    bool cuts_results;   /* so it has the relay's own read_result */
    bool keeps_no_state; /* so a client is not told when its session there is lost */
    usec_t session_timeout, reconnect_timeout;
} CatalogEntry;

/* The servers of a pool. */
typedef struct Catalog {
    CatalogEntry *entries;
    size_t n_entries;
    char via[24]; /* see VIA_HEADER */
} Catalog;

/* Returns true if the two entries would make the same hub member. */
bool catalog_entry_is_same_member(const CatalogEntry *a, const CatalogEntry *b);

/* Fills a zeroed entry, which must be cleared even on failure. */
int catalog_entry_copy(CatalogEntry *to, const CatalogEntry *from);
void catalog_entry_clear(CatalogEntry *entry);

void catalog_write(Buffer *out, const Catalog *catalog);
int catalog_parse(Slice text, Catalog *catalog);
void catalog_clear(Catalog *catalog);

/* The payload of the front's LINK_HELLO: the settings that it shares with the pools and the hub. */

typedef struct SharedSettings {
    size_t max_message_size;
    bool audit, traces, has_auth, has_portal, notifies;
    NodeTag node;
    bool draining; /* only for display in 'mcp-relay status' */
    char public_url[512];
} SharedSettings;

/*
 * Builds the payload of the front's LINK_HELLO, to which the front adds "hubs" for the hub. The
 * hub's own hello to a pool is just HUB_HELLO, since the pool gets the shared settings from the
 * front.
 */
json_object *shared_settings_to_json(const SharedSettings *shared);
int shared_settings_parse(Slice text, SharedSettings *shared);

#define HUB_HELLO JSON_LITERAL({"isHub":true})

/* How much memory a daemon may hold in messages and calls before it refuses large ones. */
static inline size_t shared_settings_memory_budget(const SharedSettings *shared) {
    return MAX(256 * MIB, 8 * shared->max_message_size);
}

/* Above this, a pool refuses small messages too. */
static inline size_t shared_settings_memory_limit(const SharedSettings *shared) {
    return shared_settings_memory_budget(shared) + shared_settings_memory_budget(shared) / 4;
}

/* A server's unread input as a multiple of its limit. At 1 or more, it gets no more work. */
static inline size_t shared_settings_congestion(const SharedSettings *shared, size_t unread) {
    return unread / MAX(shared->max_message_size, MIB);
}
