/*
 * The keeper of a sandboxed server stays outside. A second one inside does the keeping, and this
 * one stands between it and the pool, runs the proxy, and removes the temporary files.
 */
#pragma once

#include "protocol/link/keeper-link.h"

/* As tree_keep(). */
bool outside_keep(const KeeperOrders *orders, int signals);
