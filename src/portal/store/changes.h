/* Notes, inside a transaction, that the front or the pools must hear of a user again. */
#pragma once

void change_note(const char *user);
void change_note_credentials(const char *user);
void change_note_removal(const char *user);
