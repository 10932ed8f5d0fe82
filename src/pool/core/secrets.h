/* Which values are a server's secrets, and keeping them out of its output. */
#pragma once

#include "lib/config/server-config.h"
#include "lib/mcp/mask.h"

/*
 * Returns true if `json` contains a secret: a value that is masked in the log, one of the caller's
 * own variables, the password in a URL among the server's variables and arguments, or the value of
 * an option such as --api-key.
 */
bool text_shows_secret(Slice json, const ServerConfig *config, char *const *own_env);

/*
 * Adds what `mask` hides from clients. Changing a result has a price, so these are fewer than those
 * above: only values that the entry is given under the name or in the place of a secret.
 */
int secrets_add_to_mask(Mask **mask, const ServerConfig *config, char *const *own_env);
/* For an OAuth token that has been renewed. */
int secrets_add_token(Mask **mask, const char *token);

typedef enum MaskedKind { MASKED_TEXT, MASKED_MESSAGE, MASKED_VALUE } MaskedKind;

/* Applies the secrets and the patterns. Returns false, and writes nothing, if nothing changes. */
bool secrets_write_masked(Buffer *out, const MaskConfig *config, const Mask *mask, Slice text,
                          MaskedKind kind);
