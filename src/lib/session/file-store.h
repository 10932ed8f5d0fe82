/*
 * A folder of small files, written by a thread so that no message waits for a disk.
 *
 * A file is replaced by a rename, so a kill at any moment leaves the old content or the new. The
 * thread touches nothing but the FileStore, and does not log.
 */
#pragma once

#include "lib/base/buffer.h"

typedef struct FileStore FileStore;

/* Makes the folder if need be. Fails with -EBUSY if another process has it open. */
int file_store_open(const char *path, FileStore **store);

/* Returns once all has been written. */
void file_store_close(FileStore **store);

/* Whether an urgent change from before it was opened may be missing, after a kill or a power cut.
 */
bool file_store_may_be_stale(const FileStore *store);

/* These two block, and are for the start. */
int file_store_list(const FileStore *store, char ***names);
int file_store_read(const FileStore *store, const char *name, Buffer *content, size_t limit);

/* Absent content removes the file. Fails only for lack of memory. */
int file_store_put(FileStore *store, const char *name, Slice content, bool urgent);

/*
 * The first is called before anything happens that needs an urgent change, and the second once all
 * such changes have been put. A kill before they are written shows in file_store_may_be_stale().
 */
void file_store_expect_urgent(FileStore *store);
void file_store_expect_nothing(FileStore *store);

/* Whether so much waits to be written that the caller should hold on to its changes. */
bool file_store_is_congested(FileStore *store);

bool file_store_is_idle(FileStore *store);

/*
 * Has the thread try failed removals again, and see whether the folder is still the one of that
 * name. If it is not, the next error is -ESTALE.
 */
void file_store_look_again(FileStore *store);

/* To be called once every file has been written anew since a write failed. */
void file_store_forget_failures(FileStore *store);

/* The errno of the latest write that has failed since the last call, or 0. */
int file_store_take_error(FileStore *store);
