/* One server, whatever its instances: which eras it speaks, and what its translators share. */
#pragma once

#include "lib/backend/context.h"

typedef struct Upstream Upstream;

typedef enum Era { ERA_UNKNOWN, ERA_SPOKEN, ERA_NOT_SPOKEN } Era;

/* What is known of the revisions with a handshake, and of the one without. */
typedef struct Eras {
    Era legacy, modern;
} Eras;

int upstream_new(LogSource *log, const SharedSettings *shared, Upstream **upstream);

/* After its translators. */
void upstream_free(Upstream **upstream);

/* For groups. */
BackendContext *upstream_context(Upstream *u);

void upstream_configure(Upstream *u, const BackendSettings *settings);

/* Forgets what has been learned. Unless both are ERA_UNKNOWN, nothing will be. */
void upstream_set_eras(Upstream *u, Eras given);
Eras upstream_eras(const Upstream *u);
