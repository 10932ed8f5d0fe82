/* The state that the pool's admission steps share. Only this directory includes it. */
#pragma once

#include "lib/admission/admission.h"
#include "lib/era/retry.h"
#include "pool/service/pool-session.h"

/* An exchange, from when it has fully arrived until it has been refused or handed on. */
typedef struct PoolAdmission {
    Admission base;
    Pool *pool;
    Service *service; /* this and `server` are NULL if there is no server of that name */
    Server *server;

    /* Filled in by the steps. */
    Account *account;
    Credentials credentials;
    Call *parked;        /* the call that a stateless retry resumes, on a legacy server */
    RequestState *state; /* a retry's state on a modern server, until its session has begun */
    Translator *issuer;  /* the process that issued `state` */
} PoolAdmission;

static inline PoolAdmission *pool_admission_of(Admission *a) {
    return CONTAINER_OF(a, PoolAdmission, base);
}

/* steps.c */
extern const AdmissionStep pool_admission_steps[];
Verdict pool_admission_fail(Admission *a, int error);
