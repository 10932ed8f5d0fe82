/* Finds what a misspelt name was meant to be. */
#pragma once

#include <stddef.h>

/* A zeroed one has found nothing. */
typedef struct NearMiss {
    const char *name;
    unsigned distance;
} NearMiss;

/* Keeps the candidate if it is near what was written, and nearer than any before it. */
void near_miss_offer(NearMiss *best, const char *written, const char *candidate);
