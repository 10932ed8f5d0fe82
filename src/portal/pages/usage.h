/* Who has called what: a person's own, and for administrators everyone's. */
#pragma once

#include "portal/http/visit.h"

void usage_show_own(Visit *v);
void usage_show_all(Visit *v);
