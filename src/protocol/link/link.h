/*
 * The link between the front and a pool: frames on one Unix connection, in the host's byte order.
 *
 * Each HTTP request that needs the pool is an exchange, numbered by the front. Messages travel as
 * DATA frames of bounded size, against credit that the receiver grants per exchange. So both sides
 * can always read the link, and an exchange that stalls holds up no other. Frames for an exchange
 * that the receiver has finished with are ignored.
 */
#pragma once

#include "base/contract.h"
#include "base/queue.h"
#include "protocol/http/event-id.h"

#define LINK_DATA_MAX (32 * KIB)
#define LINK_PAYLOAD_MAX (4 * MIB)
#define LINK_WINDOW (256 * KIB)

typedef enum LinkType {
    /* Either way. */
    LINK_HELLO = 1, /* the pool's first, and after a reload; value: CONTRACT_VERSION; payload: see
                       catalog.h */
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
    LINK_STREAM, /* from the pool: events have ids, counted on from the EventPlace in the payload;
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
    LINK_STAND_IN =
        1 << 6,          /* OPEN of LINK_RECALL: what a client with no capabilities gets will do */
    LINK_KILLS = 1 << 7, /* OPEN of LINK_MCP_DELETE, from the hub: it is an administrator's doing */
};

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
    LINK_RECALL,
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
           operation == LINK_STATELESS_POST || operation == LINK_RECALL;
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
    Slice place; /* an EventPlace, from Last-Event-ID */
    Slice param_headers;
    Slice claims, env_headers; /* as in a Caller */
    Slice handshake;           /* for LINK_RECALL: the params of the client's "initialize" */
    Slice traceparent;
} LinkOpen;

#define LINK_FIELD_MAX UINT16_MAX

static inline bool link_parse_place(Slice bytes, EventPlace *place) {
    slice_copy_to(place, slice_head(bytes, sizeof *place));
    return bytes.size == sizeof *place;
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
