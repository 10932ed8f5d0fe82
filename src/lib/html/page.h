/*
 * Renders a whole page in the relay's common layout. A page loads no resources, and works without
 * its one script.
 */
#pragma once

#include "lib/html/template.h"

/* `own` is the program's template table, which must have `name`. `data` has the page's "title". */
void page_write(Buffer *out, const Template *own, const char *name, json_object *data);

/* Adds the keys that the template "clients" needs to `data`. */
void page_put_url(json_object *data, const char *url);

/*
 * Writes the security headers, each with its CRLF. Browsers apply CSP's form-action to every
 * redirect after a form is submitted, so a page that `redirects_off_site` to another site must omit
 * it.
 */
void page_write_headers(Buffer *out, bool redirects_off_site);
