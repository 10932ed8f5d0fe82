/*
 * What a step is given: its environment, its installer's settings, and what else it may read.
 *
 * The settings are the host's, the operator's and the entry's. With TRUST_CODE, it is only those
 * that are known to be no secret, and no URL in them has a login.
 */
#pragma once

#include "install/install-task.h"

bool trust_set(InstallTask *t, StepTrust trust);
