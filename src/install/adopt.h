/* The action "adopt" of install-link.h. */
#pragma once

#include "install/task.h"

bool adopt_all(InstallTask *t);
