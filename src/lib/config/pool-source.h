/*
 * A pool file together with its secrets: NAME.json, and NAME.env beside it if that exists.
 *
 * An installed pool cannot read either file. Root reads them and sends the bytes in a control
 * request, and the pool parses them as if it had read them itself.
 */
#pragma once

#include "lib/config/document.h"
#include "lib/json/json-tree.h"

/* Like document_load(), and also loads the secrets. */
bool pool_source_load(Document *d, const char *path, Report *report);

/* Adds the secrets from the .env file for `path`, which need not be the document's own path. */
void pool_source_add_secrets(Document *d, const char *path);

/* Adds both files to a control request. Logs on failure. */
bool pool_source_put(json_object *request, const char *path);

/* Parses the files in a control request, like document_parse(). `d` borrows from the request. */
bool pool_source_take(Document *d, json_object *request, Report *report);
