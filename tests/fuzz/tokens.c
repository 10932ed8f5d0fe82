/* The input as a set of keys, as an OAuth token, and as the claims in one. */
#include "fuzz.h"
#include "lib/auth/jwk.h"
#include "lib/auth/jwt.h"
#include "lib/json/json-scanner.h"

static void read_claims(const Jwt *jwt) {
    AUTO_BUFFER Buffer lines = {0};

    jwt_time(jwt, "exp", 0, 0);
    jwt_write_lines(&lines, "", jwt_claim(jwt, "scope"), true);
    jwt_write_lines(&lines, "", jwt_claim(jwt, "a.b"), false);
    assert(lines.size == 0 || !memchr(lines.data, '\0', lines.size));
}

static void fuzz(Slice input) {
    static const char *const algorithms[] = {"\"RS256\"", "\"PS256\"", "\"ES256\"", "\"EdDSA\""};
    CLEANUP(jwk_set_clear) JwkSet keys = {0};
    CLEANUP(jwt_clear) Jwt jwt = {0};

    jwk_set_parse(input, &keys);
    for (size_t i = 0; i < ELEMENTSOF(algorithms); i++)
        jwk_set_verify(&keys, slice_of(algorithms[i]), SLICE_NONE, input);
    if (jwt_parse(input, &jwt))
        read_claims(&jwt);
    if (jtext_is_valid(input) && input.data[0] == '{')
        read_claims(&(Jwt){.claims = input});
}
