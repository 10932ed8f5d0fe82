/* Passwords, under Argon2id, and the limits on guessing them. */
#pragma once

/* Why it will not do, as a sentence; or NULL. */
const char *password_fault(const char *password, const char *user);
const char *password_hash(const char *password);

typedef struct PasswordAttempt {
    const char *user, *password, *address;
    const char *known_browser; /* its cookie, if it has signed in as that user before; or NULL */
} PasswordAttempt;

typedef enum PasswordResult { PASSWORD_RIGHT, PASSWORD_WRONG, PASSWORD_NOT_TRIED } PasswordResult;

#define ATTEMPT_WINDOW_MINUTES 15

/* `hash` is empty if there is no such person, and that takes just as long. */
PasswordResult password_try(const PasswordAttempt *attempt, const char *hash);
