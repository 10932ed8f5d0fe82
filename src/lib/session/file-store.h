/*
 * A directory of small files. Each FileStore has its own writer thread, so that file_store_put()
 * does not wait for the disk. Opening, closing, listing and reading block the caller, who may also
 * write one byte of the lock file to track urgent changes.
 *
 * A file is replaced by a rename, so a kill at any moment leaves the old content or the new. The
 * thread touches nothing but the FileStore, and does not log.
 */
#pragma once

#include "lib/base/buffer.h"

typedef struct FileStore FileStore;

/* Creates the directory if necessary. Returns -EBUSY if another process has it open. */
int file_store_open(const char *path, FileStore **store);

/* Blocks until all changes have been written. */
void file_store_close(FileStore **store);

/* Returns true if a kill or power cut may have lost an urgent change of the previous run. */
bool file_store_may_be_stale(const FileStore *store);

/* These two block, and are meant for loading after file_store_open(). */
int file_store_list(const FileStore *store, char ***names);
int file_store_read(const FileStore *store, const char *name, Buffer *content, size_t limit);

/* Absent content removes the file. Fails only if out of memory. */
int file_store_put(FileStore *store, const char *name, Slice content, bool urgent);

/*
 * Call file_store_expect_urgent() before any action that needs an urgent change, and
 * file_store_expect_nothing() once all such changes have been put. If the process is killed before
 * they are written, file_store_may_be_stale() is true on the next run.
 */
void file_store_expect_urgent(FileStore *store);
void file_store_expect_nothing(FileStore *store);

/* Returns true if so much is queued that the caller should delay further changes. */
bool file_store_is_congested(FileStore *store);

bool file_store_is_idle(FileStore *store);

/*
 * Makes the thread retry failed removals, and check that the directory has not been removed or
 * replaced. If it has, the next error is -ESTALE.
 */
void file_store_recheck(FileStore *store);

/* Call this after a failed write, once every file has been rewritten. */
void file_store_forget_failures(FileStore *store);

/* Returns the negative errno of the latest failure since the last call, or 0. -ESTALE is sticky. */
int file_store_take_error(FileStore *store);
