/* The portal's tables. Times are in seconds since 1970. Of a secret, only its hash is kept. */
#pragma once

#define SCHEMA_FORMAT 1

/* Each leads from one format to the next, and never changes once it has been released. */
extern const char *const schema_steps[SCHEMA_FORMAT];
