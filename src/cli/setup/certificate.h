/* The TLS certificate of the site that 'mcp-relay setup' writes. */
#pragma once

#include "lib/base/slice.h"

typedef struct Certificate {
    char *path, *key_path; /* absolute, with any symlink kept, since renewals replace its target */
} Certificate;

/*
 * Takes the files that are given, or else those in a usual place, or else asks for them. Fails
 * unless the certificate is valid for that host today. Logs why.
 */
bool certificate_find(const char *host, const char *path, const char *key_path, Certificate *c);
void certificate_clear(Certificate *c);

/* Returns why the first certificate in the text will not do for that host today, or NULL. */
const char *certificate_fault(Slice pem, const char *host);
