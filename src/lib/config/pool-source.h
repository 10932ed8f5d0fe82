/*
 * A pool file together with its secrets: NAME.json, and NAME.env beside it if there is one.
 *
 * An installed pool cannot read either. Root reads them and hands the bytes over in a control
 * request, and the pool parses them just as if it had read them itself.
 */
#pragma once

#include "lib/config/document.h"
#include "lib/json/json-tree.h"

/* As document_load(). */
bool pool_source_load(Document *d, const char *path, Report *report);

/* Adds those of the .env file that goes with `path`, which need not be the document's own. */
void pool_source_add_secrets(Document *d, const char *path);

/* Logs its failure. */
bool pool_source_put(json_object *request, const char *path);

/* As document_parse(). The document borrows from the request. */
bool pool_source_take(Document *d, json_object *request, Report *report);
