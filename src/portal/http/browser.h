/*
 * Who is at the browser. Each has a random cookie, which is replaced when somebody signs in and is
 * then their ticket. The token that every form must have is derived from it.
 */
#pragma once

#include "portal/http/visit.h"

/* Sets the visit's person, and what every page needs. */
void browser_recognize(Visit *v);

/* Whether a POST has come from one of our own forms, in this browser. */
bool browser_has_sent_form(const Visit *v);

void browser_sign_in(Visit *v, const char *name);
void browser_sign_out(Visit *v);

/* The cookie that shows that it has had this person's password right before, or NULL. */
const char *browser_known_as(const Visit *v, const char *name);
void browser_remember(Visit *v, const char *name);

/* The page and the query of this visit, to come back to. */
const char *browser_place(const Visit *v);

/* Goes to such a place, whoever has named it. It never leaves the portal. */
void browser_go(Visit *v, const char *place);

static inline const char *browser_user(const Visit *v) {
    return json_get_string(v->person, "name");
}
