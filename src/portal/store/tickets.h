/* Secrets that stand for something of one person's for a while: in a cookie, a link or a form. */
#pragma once

#include "lib/json/json-tree.h"

typedef enum TicketKind {
    TICKET_SIGN_IN,
    TICKET_KNOWN_BROWSER, /* it has had the person's password right before */
    TICKET_INVITATION,
    TICKET_CONSENT, /* a client's request, while the person is asked */
    TICKET_CODE,
    TICKET_REMOTE_AUTHORIZATION, /* the person is away at a remote server's issuer */
} TicketKind;

/* Gives the secret. `data` may be NULL. A person's oldest of that kind make way. */
const char *ticket_issue(TicketKind kind, const char *owner, json_object *data);

/* Its data, with its "owner"; or NULL. After the second, it counts no more. */
json_object *ticket_find(TicketKind kind, const char *secret);
json_object *ticket_take(TicketKind kind, const char *secret);

void tickets_drop(TicketKind kind, const char *owner);
bool tickets_exist(TicketKind kind, const char *owner);
int64_t ticket_lifetime(TicketKind kind);
