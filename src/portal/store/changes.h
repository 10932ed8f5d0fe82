/* Records, inside a transaction, that a user must be published again to the front or the pools. */
#pragma once

#include <stdint.h>

void change_note(const char *user);
void change_note_credentials(const char *user);
void change_note_suspension(const char *user); /* or its end */
void change_note_switches(const char *user);
void change_note_removal(const char *user);

/* Returns when somebody of that name was last removed, or 0. */
int64_t change_time_of_removal(const char *user);
