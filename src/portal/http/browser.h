/*
 * Browser sessions. Each browser has a random cookie, from which the CSRF token of its forms is
 * derived. Signing in adds a second cookie with a ticket, and so outdates no form in another tab.
 */
#pragma once

#include "portal/http/request.h"

/* Sets `req->person`, and the template data that every page needs. */
void browser_recognize(PortalRequest *req);

/* The CSRF check: returns true if a POST comes from one of our own forms, in this browser. */
bool browser_check_csrf(const PortalRequest *req);

void browser_sign_in(PortalRequest *req, const char *name);
void browser_sign_out(PortalRequest *req);

/* Returns the cookie that shows that this browser has signed in as `name` before, or NULL. */
const char *browser_known_as(const PortalRequest *req, const char *name);
void browser_remember(PortalRequest *req, const char *name);

/* Returns the request's path and query, for browser_return_to(). */
const char *browser_return_path(const PortalRequest *req);

/* Redirects to `return_path`, which may be untrusted: the redirect never leaves the portal. */
void browser_return_to(PortalRequest *req, const char *return_path);

static inline const char *browser_user(const PortalRequest *req) {
    return jtree_get_string(req->person, "name");
}
