/* What the unit tests share: cmocka, a seeded random source, generated JSON, and time. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/base/queue.h"
#include "lib/base/timer.h"
#include "lib/mcp/envelope.h"

#define assert_slice(slice, text) \
    do { \
        AUTO_FREE char *copy_ = slice_dup(slice); \
        assert_string_equal(copy_, text); \
    } while (0)

/* The seed is fixed unless TEST_SEED is set. */
size_t random_below(size_t bound);

/* Takes 1 to `most` bytes off the front. */
Slice random_take(Slice *s, size_t most);

/* Valid JSON with odd spacing, escapes and numbers. Its keys are those that the relay looks for. */
void random_json(Buffer *out, unsigned depth);

/* Moves all of a queue to the end of a buffer. */
void drain_queue(Queue *q, Buffer *out);

/* In the text of these three, ' stands for ". What the last two give lasts for a few more calls. */
char *with_double_quotes(const char *text);
const Envelope *envelope_of(const char *text);
const Message *message_of(const char *text);

/* For a group of tests that has timers. */
int start_clock(void **state);
int stop_clock(void **state);

void pass_time(usec_t duration);
