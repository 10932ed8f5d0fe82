/* What all forms have in common: errors, a question before what destroys, and notices. */
#pragma once

#include "portal/http/request.h"

/*
 * Marks a field as wrong, unless `text` is NULL. Returns the fault, or NULL. For the form to be
 * shown again, the data gets "fault.FIELD" for the templates "invalid" and "fault", and
 * "typed.NAME" for each field that was sent. The first wrong field gets the focus, and so is in
 * view.
 */
json_object *form_fault(PortalRequest *req, const char *field, const char *text);
bool form_has_fault(const PortalRequest *req);
void form_keep_typed(const PortalRequest *req, json_object *data);

/* Returns true once the person has said yes. Otherwise answers with the question. */
bool form_confirm(PortalRequest *req, const char *question, const char *button,
                  const char *consequence);

/*
 * Redirects to `page`, or if that is NULL to the page that the form is on. For some minutes, that
 * page's data then has the members of `shown`, for this person in this browser. They are not in the
 * link, so no link can put words on a page, and no log or history gets a secret.
 */
void form_finish_with(PortalRequest *req, const char *page, json_object *shown);

/* The same with a notice, which says so if the change is stored but not yet `in_effect`. */
void form_finish(PortalRequest *req, const char *page, bool in_effect, const char *notice);
#define NOTICE_LATER "This is stored, but is not in effect yet. The portal keeps trying."

/* Adds what form_finish_with() has left for this request. */
void form_show_outcome(PortalRequest *req);

/* Returns `page` with one parameter. */
const char *page_with(const char *page, const char *name, const char *value);
