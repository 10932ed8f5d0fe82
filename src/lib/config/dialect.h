/* Recognises the configuration formats of popular MCP clients. */
#pragma once

#include "lib/config/document.h"

/* Returns true if the value has a command or a URL. */
bool dialect_is_entry(Slice value);

/* Returns true if the entry has a URL and no command. */
bool dialect_is_remote(Slice entry);

/* Returns an absent slice if the entry has no URL. */
Slice dialect_find_url(Slice entry);

/* Finds the servers in a file with no "mcpServers" or "servers". The result may be absent. */
Slice dialect_find_servers(Slice root, const char **key);

/* Recognise keys that clients use and the relay ignores: in an entry, and at the top level. */
extern char *const dialect_entry_keys[];
bool dialect_is_entry_key(const ConfigMember *member);
bool dialect_marks_clients_file(const char *key, Slice value);

/* Returns the project directory for a file in .vscode, .cursor, .gemini or the like, or NULL. */
char *dialect_project_dir(const char *path);

/* Returns advice for a file that is TOML or YAML instead of JSON, or NULL. */
const char *dialect_advise_on_syntax(Slice text);
