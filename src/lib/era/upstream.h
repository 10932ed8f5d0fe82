/* The state that all instances of one server share: the eras that it speaks, and timers. */
#pragma once

#include "lib/backend/context.h"

typedef struct Upstream Upstream;

typedef enum Era { ERA_UNKNOWN, ERA_SPOKEN, ERA_NOT_SPOKEN } Era;

/* Whether the server speaks the legacy revisions (with a handshake), and the modern one. */
typedef struct Eras {
    Era legacy, modern;
} Eras;

int upstream_new(LogSource *log, const SharedSettings *shared, Upstream **upstream);

/* Its translators must have been freed. */
void upstream_free(Upstream **upstream);

/* For group_new(). */
BackendContext *upstream_context(Upstream *u);

void upstream_configure(Upstream *u, const BackendSettings *settings);

/* Overwrites the detected eras. Detection stays on only if both are ERA_UNKNOWN. */
void upstream_set_eras(Upstream *u, Eras given);
Eras upstream_eras(const Upstream *u);
