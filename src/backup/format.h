/*
 * An archive is a tar file under gzip. Its first member says what it is, and its last has a sum of
 * all before it, since libarchive does not check the one of gzip.
 */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>

#include "backup/parts.h"
#include "lib/base/digest.h"

#define FORMAT_MEMBER "mcp-relay-backup"
#define FORMAT 1
#define SUM_MEMBER "sum"
#define DEPTH_MAX 256

/* The sum is a chain of SHA-256, over each member's header and then its content in such pieces. */
#define PIECE_SIZE (64 * KIB)

static inline void sum_add(Digest *sum, Slice bytes) {
    Digest both[] = {*sum, digest_of(bytes)};

    *sum = digest_of((Slice){(char *)both, sizeof both});
}

static inline void sum_add_header(Digest *sum, struct archive_entry *entry) {
    char mode[16];

    sum_add(sum, slice_of(archive_entry_pathname(entry)));
    sum_add(sum, slice_of(archive_entry_symlink(entry) ?: ""));
    sum_add(sum, (Slice){mode, (size_t)snprintf(mode, sizeof mode, "%o",
                                                (unsigned)archive_entry_mode(entry))});
}

/* Each logs its failure. */
bool backup_save(const BackupHost *host, const char *file);

/* Without `for_real` it changes nothing, and only says whether it could. It prints the archive's
 * first member. */
bool backup_restore(const BackupHost *host, const char *file, bool for_real);
/* For a host that has just been restored, and does not run yet. */
bool backup_revoke_tokens(const BackupHost *host);
