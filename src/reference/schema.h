/* The JSON Schema of a configuration file, from the tables of its settings. */
#pragma once

#include "lib/config/settings.h"

void schema_write(Buffer *out, const SettingType *file);
