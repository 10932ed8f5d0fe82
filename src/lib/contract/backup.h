/*
 * How mcp-relay runs mcp-relay-backup, which is apart so that no other command loads libarchive:
 *
 *   mcp-relay-backup ACTION FILE [STATE [CONFIG]]
 *
 * STATE and CONFIG are those of a run, as absolute paths. Without them it is the installed service.
 */
#pragma once

#define BACKUP_PROGRAM "mcp-relay-backup"

#define BACKUP_SAVE "save"
/* These two print the archive's first member. The first only says whether the second could work. */
#define BACKUP_CHECK "check"
#define BACKUP_RESTORE "restore"
/* Revokes all tokens of a host that has just been restored. */
#define BACKUP_REVOKE "revoke"

/* In its environment: the runtime directory if the relay runs, and the URL of any PostgreSQL. */
#define BACKUP_RUNTIME "MCP_RELAY_RUNTIME"
#define BACKUP_DATABASE "MCP_RELAY_DATABASE"
