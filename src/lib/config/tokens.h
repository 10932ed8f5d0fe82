/*
 * The hashes of the relay's own tokens: those in the setting, and those in the file that
 * 'mcp-relay token' keeps. Every format of that file that has been released stays readable.
 */
#pragma once

#include "lib/base/digest.h"
#include "lib/config/document.h"

#define TOKEN_FILE_FORMAT 1
#define TOKEN_FILE_MAX (32 * MIB)
#define TOKEN_FILE_NAME "tokens.json"
#define TOKEN_HASH_PREFIX "sha256:"

typedef struct Token {
    char *user, *label; /* the label may be NULL */
    Digest digest;
    int64_t created, expires; /* in seconds since 1970; 0 for unknown and for never */
} Token;

/* A zeroed one is empty. */
typedef struct Tokens {
    Token *all;
    size_t count, capacity;
} Tokens;

/* Copies the strings. */
int tokens_add(Tokens *tokens, const Token *token);

/* Removes those for which `goes` says so. */
void tokens_remove(Tokens *tokens, bool (*goes)(const Token *token, void *userdata),
                   void *userdata);
void tokens_clear(Tokens *tokens);

/* For the setting: {"USER": "sha256:HEX"}, or with a list of hashes. `field` is a Tokens. */
void tokens_read_setting(Document *d, const char *key, Slice value, void *field);

/* These add to `tokens`, and report the mistakes. A file that is empty or not there has none. */
void tokens_parse_file(const char *path, Slice bytes, Report *report, Tokens *tokens);
void tokens_load_file(const char *path, Report *report, Tokens *tokens);

void tokens_write_file(Buffer *out, const Tokens *tokens);

/* Where the file lies for a configuration file or folder. NULL without memory. */
char *tokens_path_for(const char *config);
