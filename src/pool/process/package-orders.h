/* Has a keeper run a server's installed package in the place of its entry's npx or uvx. */
#pragma once

#include "pool/process/keeper-spawn.h"

/* For orders that have the entry's command and environment, and their sandbox. */
int package_orders_add(KeeperOrders *orders, const Launch *launch);
