/* Makes the relay's own tokens: 256 random bits, behind a prefix that scanners of secrets can know.
 */
#pragma once

#include "base/digest.h"
#include "cli/commands.h"

#define TOKEN_PREFIX "mcpr_"

typedef struct NewToken {
    char text[sizeof TOKEN_PREFIX + 64];
    Digest digest;
} NewToken;

/* Logs its failure. */
int token_generate(NewToken *token);

/* In the relay that the arguments name. It is no failure if there is none. */
bool token_revoke_all_of(const Arguments *arguments, const char *user);
