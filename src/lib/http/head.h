/* The FastCGI params of a request that the relay uses. Every slice points into the raw params. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/http/accept.h"

typedef struct RequestHead {
    /* From nginx. */
    Slice method, scheme, query, content_length, remote_address, server_name;
    Slice all_headers; /* set if nginx is configured to pass headers with any name */
    Slice nginx_user;  /* set if nginx has authenticated the caller itself */
    Slice uri;         /* the whole path, decoded */
    Slice route;       /* its part below the mount, with a slash in front and none at the end */
    Slice mount;       /* the part before that */

    /* From the client. */
    Slice host, origin, session, protocol_version, last_event_id, requested_headers;
    Slice mcp_method, mcp_name, authorization, api_key;
    Slice traceparent;
    Slice edge; /* see EdgeChoice */
    bool has_param_headers;
    Slice authority; /* the host and port, as nginx has parsed them */
    Accept accept;
    bool forwarded;         /* another proxy is in front of nginx */
    const char *conflicted; /* a header that came twice with different values */
} RequestHead;

int request_head_parse(Slice params, RequestHead *head);

/* The same in steps, for a zeroed RequestHead whose params someone else decodes. */
void request_head_take_param(RequestHead *head, Slice name, Slice value);
void request_head_finish(RequestHead *head);

/* Looks up any client header by name. Returns an absent slice if it is missing. */
Slice request_head_find_header(Slice params, Slice header, bool *has_two_values);

/* The Mcp-Param-* headers, in the format of param-headers.h. */
void request_head_write_param_headers(const RequestHead *head, Slice params, Buffer *out);

/* Checks the peer address only. Check `forwarded` to detect a proxy in between. */
bool request_head_is_from_loopback(const RequestHead *head);
