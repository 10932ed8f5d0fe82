/* The overlay layers that a pool's processes have mounted, or are about to: see PackageAccess. */
#pragma once

#include "pool/core/server.h"

typedef struct Layer Layer;

/* What a keeper is told about its package's layer. The paths are borrowed from the Layer. */
typedef struct LayerUse {
    PackageAccess access;
    char *const *dirs;
    int socket; /* the caller must close it; or -1 */
} LayerUse;

/* Returns true if the user's layers hold files, or cannot be read. Reads the disk. */
bool layers_hold_files(const Server *server, const Digest *person);
/* The same, but caches do not count. */
bool layers_hold_stored_files(const Server *server, const Digest *person);

/*
 * Joins the user's existing mount of the package, or prepares a new mount from all of their
 * unmounted layers. `mounted` is the pool's list of Layer. With no `person`, the layer is for a
 * spare, and starts empty.
 */
int layer_open(List *mounted, const Server *server, const Digest *person, const Package *package,
               Layer **layer, LayerUse *use);
/* Call once the process's keeper is gone. */
void layer_close(Layer **layer);

bool layer_holds_files(const Layer *layer);
/* Returns true once: when a layer that several processes share is first seen to hold files. */
bool layer_check_first_file(Layer *layer);
/* Returns true if layer_check_first_file() may still return true. Does not read the disk. */
bool layer_may_settle(const Layer *layer);
bool layer_is_spares(const Layer *layer);

/* Gives a spare's layer to the user. Fails if they have a layer mounted, or stored files. */
bool layer_give(Layer *layer, List *mounted, const Server *server, const Digest *person);
