/*
 * Sets up what a step gets: its environment, its installer's settings, and other readable paths.
 *
 * The settings come from the host, the operator and the entry. With TRUST_CODE, only those known
 * not to be secret are kept, and credentials are removed from their URLs.
 */
#pragma once

#include "install/install-task.h"

bool trust_set(InstallTask *t, StepTrust trust);
