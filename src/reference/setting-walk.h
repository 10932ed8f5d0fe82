/* Goes through the settings that a type has. */
#pragma once

#include "lib/config/settings.h"

/* A zeroed one stands before the first. */
typedef struct SettingCursor {
    size_t table;
    const Setting *setting;
} SettingCursor;

/* Skips the misplaced keys, and returns NULL at the end. Exits if a setting is not described. */
const Setting *setting_next(const SettingType *type, SettingCursor *cursor);

/* Returns the setting that an alias stands for, and any other setting itself. */
const Setting *setting_resolve(const SettingType *type, const Setting *setting);
