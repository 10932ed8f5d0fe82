/* The URL of the shared database, made safe for libpq. */
#pragma once

#include "lib/config/document.h"

/*
 * Percent-encodes special characters in a pasted password, and turns on TLS verification for a
 * remote database unless the URL sets sslmode. Returns NULL after reporting an error.
 */
char *database_url_complete(Document *d, const char *key, Slice place, const char *url);
