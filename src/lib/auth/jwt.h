/* A signed JSON Web Token (RFC 7519) in the compact form, and its claims. */
#pragma once

#include "lib/base/buffer.h"

#define JWT_SIZE_MAX (32 * KIB)

typedef struct Jwt {
    Slice algorithm, key_id, type;
    Slice claims;
    Buffer header, payload;
} Jwt;

/* Checks nothing but the form. The zeroed Jwt must be cleared either way. */
bool jwt_parse(Slice token, Jwt *jwt);
void jwt_clear(Jwt *jwt);

/* A name with dots, such as "realm_access.roles", may lead into objects. */
Slice jwt_claim(const Jwt *jwt, const char *name);

/* Whether anything shows it to be an ID token, a logout token or the like. */
bool jwt_is_for_another_purpose(const Jwt *jwt);

/* In seconds since 1970. `absent` if there is no such claim, and `invalid` if it is no time. */
int64_t jwt_time(const Jwt *jwt, const char *name, int64_t absent, int64_t invalid);

/*
 * A line for each string in a claim that is one or an array of them, with the prefix in front. With
 * `split`, a string is a list of words. What is not printable is left out.
 */
void jwt_write_lines(Buffer *out, const char *prefix, Slice claim, bool split);
