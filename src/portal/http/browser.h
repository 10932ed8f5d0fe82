/*
 * Who is at the browser. Each has a random cookie, which is replaced when somebody signs in and is
 * then their ticket. The token that every form must have is derived from it.
 */
#pragma once

#include "portal/http/request.h"

/* Sets the visit's person, and what every page needs. */
void browser_recognize(PortalRequest *req);

/* Whether a POST has come from one of our own forms, in this browser. */
bool browser_has_sent_form(const PortalRequest *req);

void browser_sign_in(PortalRequest *req, const char *name);
void browser_sign_out(PortalRequest *req);

/* The cookie that shows that it has had this person's password right before, or NULL. */
const char *browser_known_as(const PortalRequest *req, const char *name);
void browser_remember(PortalRequest *req, const char *name);

/* The page and the query of this visit, to come back to. */
const char *browser_return_path(const PortalRequest *req);

/* Goes to such a place, whoever has named it. It never leaves the portal. */
void browser_return_to(PortalRequest *req, const char *return_path);

static inline const char *browser_user(const PortalRequest *req) {
    return jtree_get_string(req->person, "name");
}
