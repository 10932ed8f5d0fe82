/*
 * The protocol between a pool and mcp-relay-install.
 *
 * Standard input is a file with one JSON object, the request. It has an "action", and:
 *
 *   install  "argv", "cwd", "env", "secrets", "read" and "hidden", as the entry has them; "folder",
 *            the server's DATA_INSTALLS; and at most one of "version", to install that version,
 *            and "record", to reproduce that install exactly. The result is the "record". If it
 *            "isConfined", it reaches only public hosts and the operator's registries.
 *   newest   the same, and "before", a time. The result has the "version" that a new install would
 *            get, unless none is known to have been published by then.
 *   sweep    "folder", and "keep", the ids of the installs not to delete.
 *   adopt    "moves", each "from" the cache of an installer "to" a new layer. The result has the
 *            number of "files".
 *
 * Standard output has a JSON object on each line: any number with "progress", and then the result.
 * On failure the result has an "error", and may have the installer's last lines as "output".
 *
 * A record says what is installed: its "id"; the "source" and the version that was "wanted", as the
 * entry had them; its "name", "version" and "command"; and its installer's "locks", by file name.
 */
#pragma once

#include "lib/base/secret.h"

#define INSTALL_PROGRAM "mcp-relay-install"

/*
 * With this first argument, it queries an MCP registry for mcp-relay, which has no libcurl:
 *
 *   search URL WORD...     prints {"servers": [server.json...], "isPartial": BOOL}
 *   show URL NAME VERSION  prints that server.json
 *
 * Each server.json gets the registry's "status" for it.
 */
#define INSTALL_REGISTRY_OPTION "--registry"

typedef RandomId InstallId;

/* The format version of the records and of the lock file that holds them. */
#define INSTALL_FORMAT 1
