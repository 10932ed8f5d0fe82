/* A company's HTTP proxy: which connections it carries, and how it is asked for one. No I/O. */
#pragma once

#include "lib/contract/egress.h"

#define PROXY_ANSWER_SIZE_MAX (16 * KIB)

/*
 * From the variables in `env`: http_proxy for port 80, https_proxy for 443, either for any other
 * port and for ANY_PORT, or else all_proxy. There is none for a host that no_proxy has.
 */
bool proxy_find(char *const *env, const char *host, unsigned port, ProxyUrl *proxy);

void proxy_write_request(Buffer *out, const ProxyUrl *proxy, const char *host, unsigned port);

/* The size of the answer's head, with its status; 0 if that is incomplete; -EBADMSG. */
int proxy_parse_answer(Slice bytes, unsigned *status);
