/* SettingRead callbacks for what a server's calls and results pass, beside `rules`. */
#pragma once

#include "lib/config/server-config.h"
#include "lib/config/settings.h"

void approval_wait_read(Document *d, const char *key, Slice value, void *field); /* usec_t */
void recording_read(Document *d, const char *key, Slice value, void *field);     /* Recording */
void result_size_read(Document *d, const char *key, Slice value, void *field);   /* size_t */

/* `field` is a MaskConfig. A list adds to that of `defaults`. */
void mask_config_read(Document *d, const char *key, Slice value, void *field);

extern const SettingType type_recording, type_result_size, type_mask;
