/* relay.json, while 'mcp-relay setup' adds to it. Each function logs its failure. */
#pragma once

#include "lib/config/document.h"

typedef struct FrontFile {
    char *path;
    Buffer bytes; /* as read from disk; empty if there is no file */
    Buffer text;  /* decoded, then edited */
    Report report;
    Document document; /* of `text` */
    bool is_edited;
} FrontFile;

bool front_file_open(const char *config_dir, FrontFile *file);
void front_file_clear(FrontFile *file);

/*
 * Adds the settings that a portal at that URL needs and the file lacks. With `pins_hub`, /mcp is
 * the hub from the start, so that a second server changes nobody's tool names.
 */
bool front_file_add_portal(FrontFile *file, const char *url, bool pins_hub);

bool front_file_save(const FrontFile *file);
void front_file_restore(const FrontFile *file);
