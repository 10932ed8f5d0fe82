/* Makes a keeper run a server's installed package instead of its entry's npx or uvx. */
#pragma once

#include "pool/process/keeper-spawn.h"

/* `orders` must already have the entry's command, environment and sandbox. */
int package_orders_add(KeeperOrders *orders, const Launch *launch);
