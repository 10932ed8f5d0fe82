/* Passwords, under Argon2id, and the limits on guessing them. */
#pragma once

/* Why it will not do, as a sentence; or NULL. */
const char *password_fault(const char *password, const char *user);
const char *password_hash(const char *password);

typedef struct Guess {
    const char *user, *password, *address;
    const char *known_browser; /* its cookie, if it has signed in as that user before; or NULL */
} Guess;

typedef enum GuessResult { GUESS_RIGHT, GUESS_WRONG, GUESS_NOT_TRIED } GuessResult;

#define GUESS_WINDOW_MINUTES 15

/* `hash` is empty if there is no such person, and that takes just as long. */
GuessResult password_try(const Guess *guess, const char *hash);
