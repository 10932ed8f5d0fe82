/* The URL of the shared database, made safe for libpq. */
#pragma once

#include "lib/config/document.h"

/*
 * Escapes what a pasted password may hold, and has a database on another host verified unless the
 * URL says otherwise. NULL after a report.
 */
char *database_url_complete(Document *d, const char *key, Slice place, const char *url);
