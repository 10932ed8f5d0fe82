/*
 * Makes every form act once. Each page gives its forms a random id, and a handler that has acted
 * answers with a redirect. The same form with the same values gets that redirect again, whether it
 * comes from a second tap, a reload or an old tab, and on whichever node. Any other answer is taken
 * to mean that nothing was done.
 */
#pragma once

#include "portal/http/request.h"

/* Adds what the template "form" needs. Call it for every page. */
void submission_prepare(PortalRequest *req);

/*
 * Runs the handler, unless this form has been sent before. Then it waits for that one's answer. It
 * also takes the GET by which a browser comes back from an issuer, whose query is as unique.
 */
void submission_run(PortalRequest *req, void (*handler)(PortalRequest *req));

/* Returns true if the form was made for somebody else than who is signed in now. */
bool submission_is_of_another(const PortalRequest *req);

/* Returns the page that the form is on, for browser_return_to(). */
const char *submission_page(const PortalRequest *req);
