#pragma once

#include "lib/admission/admission.h"
#include "lib/era/retry.h"
#include "pool/service/pool-session.h"

/* An exchange, from when it is complete until it has been refused or handed on. */
typedef struct PoolAdmission {
    Admission base;
    Pool *pool;
    Service *service; /* this and the next are NULL if there is none of that name */
    Server *server;

    /* What the steps find. */
    Account *account;
    Credentials credentials;
    Call *parked;        /* of a stateless retry on a legacy server */
    RequestState *state; /* of one on a modern server, until its session has begun */
    Translator *issuer;  /* of that */
} PoolAdmission;

static inline PoolAdmission *pool_admission_of(Admission *a) {
    return CONTAINER_OF(a, PoolAdmission, base);
}

/* steps.c */
extern const AdmissionStep pool_admission_steps[];
Verdict pool_admission_fail(Admission *a, int error);

/* cached-list.c: serves an admitted LINK_CACHED_LIST. */
void serve_cached_list(const PoolAdmission *p);
