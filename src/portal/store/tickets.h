/* Tickets: expiring secrets that belong to one person, carried in a cookie, a link or a form. */
#pragma once

#include "lib/json/json-tree.h"

typedef enum TicketKind {
    TICKET_SIGN_IN,
    TICKET_KNOWN_BROWSER, /* the browser has signed in with the password before */
    TICKET_INVITATION,
    TICKET_CONSENT, /* a client's request, while it awaits consent */
    TICKET_CODE,
    TICKET_REMOTE_AUTHORIZATION, /* authorization at a remote server's issuer */
} TicketKind;

/* Returns the secret. `data` may be NULL. At the limit, evicts the owner's oldest of that kind. */
const char *ticket_issue(TicketKind kind, const char *owner, json_object *data);

/* Both return the ticket's data, with its "owner", or NULL. ticket_take() also deletes it. */
json_object *ticket_find(TicketKind kind, const char *secret);
json_object *ticket_take(TicketKind kind, const char *secret);

void tickets_drop(TicketKind kind, const char *owner);
bool tickets_exist(TicketKind kind, const char *owner);
int64_t ticket_lifetime(TicketKind kind);
