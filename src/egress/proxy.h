/* An outbound HTTP proxy: which connections go through it, and its CONNECT handshake. No I/O. */
#pragma once

#include "lib/contract/egress.h"

#define PROXY_ANSWER_SIZE_MAX (16 * KIB)

/*
 * Picks the proxy from `env`: http_proxy for port 80, https_proxy for 443, either for any other
 * port and for ANY_PORT, or else all_proxy. Returns false if there is none, or no_proxy has the
 * host.
 */
bool proxy_find(char *const *env, const char *host, unsigned port, ProxyUrl *proxy);

void proxy_write_request(Buffer *out, const ProxyUrl *proxy, const char *host, unsigned port);

/* Returns the size of the response head, 0 if that is incomplete, or -EBADMSG. Sets `status`. */
int proxy_parse_answer(Slice bytes, unsigned *status);
