/* How the popular clients write their files. */
#pragma once

#include "lib/config/document.h"

/* Whether it has a command or a URL. */
bool dialect_is_entry(Slice value);

/* Whether it is for a server that the client does not start. */
bool dialect_is_remote(Slice entry);

/* May be absent. */
Slice dialect_find_url(Slice entry);

/* The object that holds the servers, in a file with no "mcpServers" or "servers". May be absent. */
Slice dialect_find_servers(Slice root, const char **key);

/* Keys that clients have and that mean nothing here: in an entry, and at the top of a file. */
bool dialect_is_entry_key(const ConfigMember *member);
bool dialect_is_top_key(const char *key);

/* The project that a file in .vscode, .cursor, .gemini or the like belongs to. Otherwise NULL. */
char *dialect_project_dir(const char *path);

/* What to do with a file that is no JSON at all, or NULL. */
const char *dialect_advise_on_syntax(Slice text);
