/* Random text that nobody can guess. */
#pragma once

/* 256 bits from the kernel, in the base64 of URLs. */
typedef struct Secret {
    char text[44];
} Secret;

/* It aborts rather than give a weak one. */
Secret secret_make(void);

/* 64 bits in hexadecimal, for a name that no other has. */
typedef struct RandomId {
    char text[17];
} RandomId;

RandomId secret_make_id(void);
