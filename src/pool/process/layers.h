/* The layers that a pool's processes have mounted, or are about to: see PackageAccess. */
#pragma once

#include "pool/core/server.h"

typedef struct Layer Layer;

/* What a keeper is told of its package. The paths are borrowed from the layer. */
typedef struct LayerUse {
    PackageAccess access;
    char *const *dirs;
    int socket; /* ours to close, or -1 */
} LayerUse;

/* Whether that person has files beside the server's code. */
bool layers_hold_files(const Server *server, const Digest *person);

/*
 * `mounted` is the pool's list of Layer. It joins the person's mount of that package, or has one
 * made of all their layers that are not mounted. With no `person`, it is a spare's, which starts
 * empty.
 */
int layer_open(List *mounted, const Server *server, const Digest *person, const Package *package,
               Layer **layer, LayerUse *use);
/* Once the process's keeper is gone. */
void layer_close(Layer **layer);

bool layer_holds_files(const Layer *layer);
/* True once, when a layer that several processes have is first seen to hold files. */
bool layer_settle(Layer *layer);
/* Whether that is yet to come. It does not look at the files. */
bool layer_may_settle(const Layer *layer);
bool layer_is_spares(const Layer *layer);

/* Makes a spare's layer that person's. It fails if they have one mounted, or any files. */
bool layer_give(Layer *layer, List *mounted, const Server *server, const Digest *person);
