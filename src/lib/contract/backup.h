/*
 * The command line of mcp-relay-backup, which mcp-relay runs. It is a separate program so that no
 * other command loads libarchive.
 *
 *   mcp-relay-backup ACTION FILE [STATE [CONFIG]]
 *
 * STATE and CONFIG are the absolute paths that 'mcp-relay run' uses. Without them, the action
 * applies to the installed service.
 */
#pragma once

#define BACKUP_PROGRAM "mcp-relay-backup"

#define BACKUP_SAVE "save"
/* Both print the archive's first member. BACKUP_CHECK only tests whether a restore could work. */
#define BACKUP_CHECK "check"
#define BACKUP_RESTORE "restore"
/* Revokes all tokens of a host that has just been restored. */
#define BACKUP_REVOKE "revoke"

/*
 * Environment variables: the runtime directory if the relay is running, and the PostgreSQL URL if
 * there is one.
 */
#define BACKUP_RUNTIME "MCP_RELAY_RUNTIME"
#define BACKUP_DATABASE "MCP_RELAY_DATABASE"
