/* Unguessable random strings. */
#pragma once

/* 256 bits from the kernel, in base64url. */
typedef struct Secret {
    char text[44];
} Secret;

/* Aborts rather than return a weak secret. */
Secret secret_make(void);

/* 64 random bits in hexadecimal, for unique names. */
typedef struct RandomId {
    char text[17];
} RandomId;

RandomId secret_make_id(void);
