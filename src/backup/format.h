/*
 * The backup format: a gzipped tar file. The first member identifies the format. The last holds a
 * checksum of everything before it, since libarchive does not verify gzip's own.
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

/* The checksum chains SHA-256 over each member's header, then its content in pieces this big. */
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

/* These three log their failures. */
bool backup_save(const BackupHost *host, const char *file);

/*
 * Restores the archive, and prints its first member. Without `for_real`, changes nothing and only
 * checks that a restore is possible.
 */
bool backup_restore(const BackupHost *host, const char *file, bool for_real);
/* For a host that has just been restored, and on which the relay is not running yet. */
bool backup_revoke_tokens(const BackupHost *host);
