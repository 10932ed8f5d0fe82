/*
 * The rest of the results that `maxResultSize` has cut. It is in memory only, and each text is for
 * one owner. The least recently read give way: first an owner's own, then anyone's.
 */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/digest.h"
#include "lib/base/secret.h"

#define RESULT_PARTS_MINUTES 15

typedef struct ResultParts ResultParts;

int result_parts_new(ResultParts **parts);
void result_parts_free(ResultParts **parts);

/* Keeps a copy. Returns false if the text is larger than one owner's share, or out of memory. */
bool result_parts_add(ResultParts *parts, const Digest *owner, Slice text, RandomId *id);

/* Absent if the owner has no such text. Valid until the next addition, or the loop's next turn. */
Slice result_parts_find(ResultParts *parts, const Digest *owner, Slice id);
