/*
 * Seals secrets with XChaCha20-Poly1305. The key is a file beside the database, which knows only
 * its hash. A sealed text opens only in the context that it was sealed for.
 */
#pragma once

/* Why nothing can be sealed or opened, or NULL. It makes the key if there has never been one. */
const char *vault_problem(void);

/* These are only for when there is no problem. The second gives NULL for what does not open. */
const char *vault_seal(const char *text, const char *context);
const char *vault_open(const char *sealed, const char *context);
