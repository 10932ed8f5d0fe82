/* Finds what a misspelt name was meant to be. */
#pragma once

#include <stddef.h>

/* A zeroed NearMiss has found nothing. */
typedef struct NearMiss {
    const char *name;
    unsigned distance;
} NearMiss;

/* Keeps the candidate if it is close to `written`, and closer than any earlier candidate. */
void near_miss_offer(NearMiss *best, const char *written, const char *candidate);
