/* Notes, inside a transaction, that the front or the pools must hear of a user again. */
#pragma once

/* In PostgreSQL, it is told of each. */
#define CHANGES_CHANNEL "mcp_relay_changes"

void change_note(const char *user);
void change_note_credentials(const char *user);
void change_note_removal(const char *user);
