/* The pools of the hub's fuzzer, as far as the link shows them. */
#pragma once

#include "world.h"

/* If they `are_slow`, even handshakes and lists wait for the input to answer them. */
void members_reset(bool are_slow);
void members_act(void);
bool members_read(void);

/* Ends each exchange that a pool's deadlines would. */
void members_time_out(void);
