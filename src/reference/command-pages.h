/* The reference of the commands, from their tables. */
#pragma once

#include "reference/manual-page.h"

void command_pages_write(ManualPage *page);
