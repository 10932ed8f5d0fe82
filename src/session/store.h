/*
 * A folder of small files, written by a thread so that no message waits for a disk.
 *
 * A file is replaced by a rename, so a kill at any moment leaves the old content or the new. The
 * thread touches nothing but the Store, and does not log.
 */
#pragma once

#include "base/buffer.h"

typedef struct Store Store;

/* Makes the folder if need be. Fails with -EBUSY if another process has it open. */
int store_open(const char *path, Store **store);

/* Returns once all has been written. */
void store_close(Store **store);

/* Whether an urgent change from before it was opened may be missing, after a kill or a power cut.
 */
bool store_may_be_stale(const Store *store);

/* These two block, and are for the start. */
int store_list(const Store *store, char ***names);
int store_read(const Store *store, const char *name, Buffer *content, size_t limit);

/* Absent content removes the file. Fails only for lack of memory. */
int store_put(Store *store, const char *name, Slice content, bool urgent);

/*
 * The first is called before anything happens that needs an urgent change, and the second once all
 * such changes have been put. A kill before they are written shows in store_may_be_stale().
 */
void store_expect_urgent(Store *store);
void store_expect_nothing(Store *store);

/* Whether so much waits to be written that the caller should hold on to its changes. */
bool store_is_congested(Store *store);

bool store_is_idle(Store *store);

/*
 * Has the thread try failed removals again, and see whether the folder is still the one of that
 * name. If it is not, the next error is -ESTALE.
 */
void store_look_again(Store *store);

/* To be called once every file has been written anew since a write failed. */
void store_forget_failures(Store *store);

/* The errno of the latest write that has failed since the last call, or 0. */
int store_take_error(Store *store);
