#include "lib/config/spelling.h"

#include <ctype.h>

#include "lib/base/slice.h"

#define NAME_SIZE_MAX 64

/* Converts to lower case, and drops the word separators of other naming styles. */
static size_t simplify(const char *key, char simple[static NAME_SIZE_MAX]) {
    size_t size = 0;

    for (; *key && size < NAME_SIZE_MAX; key++)
        if (!strchr("-_ ", *key))
            simple[size++] = (char)tolower((unsigned char)*key);
    return size;
}

/* The edit distance: insertions, deletions, substitutions and swaps of adjacent letters. */
static unsigned distance(const char *one, const char *other) {
    char a[NAME_SIZE_MAX], b[NAME_SIZE_MAX];
    size_t n = simplify(one, a), m = simplify(other, b);
    unsigned cost[NAME_SIZE_MAX + 1][NAME_SIZE_MAX + 1];

    for (size_t i = 0; i <= n; i++)
        for (size_t j = 0; j <= m; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = (unsigned)(i + j);
                continue;
            }
            cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
                             cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[n][m];
}

void near_miss_offer(NearMiss *best, const char *written, const char *candidate) {
    unsigned steps = distance(written, candidate);

    if (steps < (best->name ? best->distance : strlen(written) > 5 ? 3U : 2U))
        *best = (NearMiss){candidate, steps};
}
