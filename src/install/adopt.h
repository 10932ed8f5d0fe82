/* The "adopt" action of lib/contract/install.h. */
#pragma once

#include "install/install-task.h"

bool adopt_all(InstallTask *t);
