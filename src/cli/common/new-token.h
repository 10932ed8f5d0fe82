/* Generates the relay's own tokens: 256 random bits, after a prefix for secret scanners. */
#pragma once

#include "lib/base/digest.h"

#define TOKEN_PREFIX "mcpr_"

typedef struct NewToken {
    char text[sizeof TOKEN_PREFIX + 64];
    Digest digest;
} NewToken;

/* Logs its failure. */
int token_generate(NewToken *token);
