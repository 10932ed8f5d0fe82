/* What the relay reads of a request's FastCGI params. Every slice points into those. */
#pragma once

#include "protocol/accept.h"

typedef struct Head {
    /* From nginx. */
    Slice method, scheme, query, content_length, remote_address, server_name;
    Slice uri;   /* the whole path, decoded */
    Slice route; /* its part below the mount, with a slash in front and none at the end */
    Slice mount; /* the part before that */

    /* From the client. */
    Slice host, origin, session, protocol_version, last_event_id, requested_headers;
    Accept accept;
    bool forwarded;         /* another proxy is in front of nginx */
    const char *conflicted; /* a header that came twice with different values */
} Head;

int head_parse(Slice params, Head *head);

/* The same in steps, for a zeroed Head whose params someone else decodes. */
void head_take_param(Head *head, Slice name, Slice value);
void head_finish(Head *head);

/* The caller's address only: whether a proxy is in between is told by `forwarded`. */
bool head_is_from_loopback(const Head *head);
