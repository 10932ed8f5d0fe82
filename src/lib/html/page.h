/* A whole page, in the look that all of the relay's share. It has no script and loads nothing. */
#pragma once

#include "lib/html/template.h"

/* `own` has the program's templates, among them `name`. The data has the page's "title". */
void page_write(Buffer *out, const Template *own, const char *name, json_object *data);

/* Gives the data what the template "clients" needs. */
void page_put_url(json_object *data, const char *url);

/*
 * The headers that keep a page safe, each with its line end. Browsers apply a limit on where forms
 * go to every redirection after one, so a page that `leads_away` can have none.
 */
void page_write_headers(Buffer *out, bool leads_away);
