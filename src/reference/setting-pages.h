/* The reference of the settings, from their tables. Each table is in it once. */
#pragma once

#include "reference/manual-page.h"

void setting_pages_write(ManualPage *page);
