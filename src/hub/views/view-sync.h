/* Makes views, and keeps them in step with the members, the caller and the hub's settings. */
#pragma once

#include "hub/views/view.h"

/* It must be cleared also after a failure, and after all views of sessions. */
int views_init(Views *views, MemberTable *member_table);
void views_clear(Views *views);

/* For MemberTableOps, and with `are_other` also when the hubs' settings have changed. */
void views_note_members(Views *views, bool are_other);
void views_note_changed_lists(Views *views, HubMember *member, unsigned lists, Slice user);

/* For a session. It has no caller yet, and the handshake of a client that sends none. NULL without
 * memory. */
View *view_new(Views *views, const HubConfig *const *config);

/*
 * For a request with no session: a reference to the view of all who have this caller's login and
 * headers, and these capabilities, which are absent before 2026-07-28. NULL without memory.
 */
View *view_get_shared(Views *views, const HubConfig *const *config, const Caller *caller,
                      Slice capabilities);

/* For either kind. With `ends_sessions`, its members' sessions end. */
void view_release(View **view, bool ends_sessions);

/* To be called with each request. Without `has_headers`, the last that were sent still hold. */
int view_note_caller(View *v, const Caller *caller, bool has_headers);

void view_set_listening(View *v, bool is_listening);

/* For a stored session: it has one on each of these servers, and may have any list. */
void view_restore(View *v, char *const *servers);

/* Whether the server would have a seat. */
bool hub_offers_member(const HubConfig *hub, const HubMember *member, const Caller *caller);
