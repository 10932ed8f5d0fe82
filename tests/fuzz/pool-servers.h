/* The servers of the pool's fuzzer. */
#pragma once

#include "world.h"

typedef struct Habits {
    bool speaks_legacy, speaks_modern;
    bool is_slow; /* even a handshake waits for the input to answer it */
} Habits;

void servers_reset(Habits habits);
void servers_act(void);
bool servers_read(void);
void servers_finish_stopping(void);
unsigned servers_alive(void);
