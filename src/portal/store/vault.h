/*
 * Seals (encrypts) secrets with XChaCha20-Poly1305. The key is in a file beside the database, which
 * holds only its hash. A sealed text opens only with the context that it was sealed with.
 */
#pragma once

/* Returns why nothing can be sealed or opened, or NULL. Creates the key on first use. */
const char *vault_problem(void);

/* Both require that vault_problem() has returned NULL. vault_open() returns NULL on failure. */
const char *vault_seal(const char *text, const char *context);
const char *vault_open(const char *sealed, const char *context);
