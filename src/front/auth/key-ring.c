#include "front/auth/key-ring.h"

#include <errno.h>

#include "lib/control/control.h"

#define REFRESH_INTERVAL (3600 * SECOND)
#define ON_DEMAND_INTERVAL (10 * SECOND)
#define RETRY_FIRST SECOND
#define RETRY_MAX (60 * SECOND)
#define KEY_WAIT_TIMEOUT (5 * SECOND)
#define DEADLINE (60 * SECOND)
#define REPLY_MAX (8 * MIB)

static void key_ring_hang_up(KeyRing *ring) {
    channel_close(&ring->channel);
    buffer_clear(&ring->reply);
    alarm_cancel(&ring->next);
}

static void key_ring_fail(KeyRing *ring, const char *problem) {
    if (!ring->complained)
        log_warning("cannot fetch the keys of %s: %s; %s", ring->config->issuer, problem,
                    ring->keys.count > 0 ? "those from before stay in use"
                                         : "no token of its can be checked");
    ring->complained = true;
    key_ring_hang_up(ring);
    alarm_set(&ring->next, backoff_next(&ring->backoff, RETRY_FIRST, RETRY_MAX));
    if (ring->timeout.set)
        alarm_set(&ring->timeout, 0);
}

static void key_ring_fetch(KeyRing *ring) {
    AUTO_JTREE json_object *request = control_request("keys");
    AUTO_BUFFER Buffer line = {0};
    int fd = ring->socket ? socket_connect_unix(ring->socket) : -ENOENT;

    jtree_put_bytes(request, "issuer", slice_of(ring->config->issuer));
    jtree_put_bytes(request, "jwksUrl", slice_of(ring->config->jwks_url));
    jtree_put_bytes(request, "caFile", slice_of(ring->config->ca_file));
    jtree_put_bool(request, "cached", ring->wants_cached);
    jtree_write(&line, request);
    buffer_append_char(&line, '\n');

    if (fd < 0 || channel_open(&ring->channel, fd) < 0) {
        key_ring_fail(ring, "mcp-relay-keys cannot be reached");
        return;
    }
    queue_append(&ring->channel.output, buffer_slice(&line));
    channel_flush(&ring->channel);
    alarm_set(&ring->next, DEADLINE);
    alarm_set(&ring->timeout, KEY_WAIT_TIMEOUT);
}

/* Returns true if the keys have changed. */
static bool key_ring_take(KeyRing *ring, Slice text) {
    Digest digest = digest_of(text);
    JwkSet keys = {0};

    if (text.size == 0 || digest_equal(&digest, &ring->text))
        return false;
    jwk_set_parse(text, &keys);
    if (keys.count == 0)
        return false;
    jwk_set_clear(&ring->keys);
    ring->keys = keys;
    ring->text = digest;
    log_info("keys of %s%s: %zu", ring->config->issuer,
             ring->wants_cached ? ", from the cache" : "", keys.count);
    return true;
}

static void key_ring_on_closed(Channel *c, int error) {
    KeyRing *ring = CONTAINER_OF(c, KeyRing, channel);
    AUTO_JTREE json_object *reply = jtree_parse(slice_trim(buffer_slice(&ring->reply)));
    bool changed = key_ring_take(ring, jtree_get_bytes(reply, "keys"));
    const char *problem = jtree_get_string(reply, "problem");

    key_ring_hang_up(ring);
    alarm_cancel(&ring->timeout);
    if (*jtree_get_string(reply, "notCached"))
        log_warning("the keys cannot be kept for the next start: %s",
                    jtree_get_string(reply, "notCached"));

    if (reply && ring->wants_cached) {
        ring->wants_cached = false;
        key_ring_fetch(ring);
    } else if (jtree_get_bytes(reply, "keys").size > 0) {
        ring->complained = false;
        backoff_reset(&ring->backoff);
        alarm_set(&ring->next, REFRESH_INTERVAL);
    } else
        key_ring_fail(ring, *problem ? problem : "mcp-relay-keys gave no answer");
    ring->fetched(ring, changed);
}

static void key_ring_on_received(Channel *c, Slice bytes) {
    KeyRing *ring = CONTAINER_OF(c, KeyRing, channel);

    buffer_append(&ring->reply, bytes);
    if (ring->reply.size > REPLY_MAX)
        key_ring_fail(ring, "the answer is too large");
}

static void key_ring_on_next(Alarm *alarm) {
    KeyRing *ring = CONTAINER_OF(alarm, KeyRing, next);

    if (channel_is_open(&ring->channel))
        key_ring_fail(ring, "mcp-relay-keys does not answer");
    else
        key_ring_fetch(ring);
}

static void key_ring_on_wait_timeout(Alarm *alarm) {
    KeyRing *ring = CONTAINER_OF(alarm, KeyRing, timeout);

    ring->fetched(ring, false);
}

int key_ring_init(KeyRing *ring, const char *socket, void (*fetched)(KeyRing *ring, bool changed)) {
    static const ChannelOps ops = {.received = key_ring_on_received, .closed = key_ring_on_closed};

    *ring = (KeyRing){.socket = socket, .fetched = fetched};
    channel_init(&ring->channel, &ops);

    int r = alarm_init(&ring->next, key_ring_on_next);
    return r < 0 ? r : alarm_init(&ring->timeout, key_ring_on_wait_timeout);
}

void key_ring_clear(KeyRing *ring) {
    channel_close(&ring->channel);
    buffer_clear(&ring->reply);
    jwk_set_clear(&ring->keys);
    alarm_clear(&ring->next);
    alarm_clear(&ring->timeout);
}

void key_ring_configure(KeyRing *ring, const OauthConfig *config) {
    Digest source =
        digest_of_list((Slice[]){slice_of(config->issuer), slice_of(config->jwks_url)}, 2);

    ring->config = config;
    ring->complained = false;
    key_ring_hang_up(ring);
    if (!digest_equal(&source, &ring->source)) {
        jwk_set_clear(&ring->keys);
        ring->source = source;
        ring->text = (Digest){0};
        ring->wants_cached = true;
    }
    if (config->issuer)
        key_ring_fetch(ring);
}

bool key_ring_request_refresh(KeyRing *ring) {
    if (!channel_is_open(&ring->channel) && clock_now() >= ring->next_on_demand) {
        ring->next_on_demand = clock_now() + ON_DEMAND_INTERVAL;
        key_ring_fetch(ring);
    }
    return ring->timeout.set;
}
