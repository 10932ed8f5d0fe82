/* For administrators: people, their groups, and invitations. */
#pragma once

#include "portal/http/visit.h"

void admin_people_show(Visit *v);
void admin_people_add(Visit *v);

/* Each is for the person that the query names. */
void admin_person_show(Visit *v);
void admin_person_change(Visit *v);
void admin_person_invite(Visit *v);
void admin_person_revoke(Visit *v);
void admin_person_remove(Visit *v);
