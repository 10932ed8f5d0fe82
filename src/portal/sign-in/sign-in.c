#include "portal/sign-in/sign-in.h"

#include "lib/base/log.h"
#include "lib/db/db.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/http/submission.h"
#include "portal/publish/publish.h"
#include "portal/sign-in/provider-sign-in.h"
#include "portal/store/passwords.h"
#include "portal/store/provider-people.h"
#include "portal/store/settings.h"
#include "portal/store/tickets.h"

static void show_form(PortalRequest *req, int status, const char *return_path) {
    jtree_put_string(req->data, "next", return_path);
    jtree_put_bool(req->data, "isNarrow", true);
    jtree_put_bool(req->data, "hasProvider", portal_settings.oidc);
    jtree_put_bool(req->data, "hasPasswords", !portal_settings.oidc || people_have_passwords());
    portal_request_page(req, status, "sign-in", "Sign in");
}

void sign_in_ask(PortalRequest *req) {
    if (req->is_post) {
        jtree_put_string(req->data, "caution",
                         "Your sign-in has ended, so what you sent has not been saved. Sign in, "
                         "and then send it again.");
        show_form(req, 403, submission_page(req));
    } else if (portal_settings.oidc && !people_have_passwords()) {
        provider_begin(req, browser_return_path(req));
    } else
        show_form(req, 200, browser_return_path(req));
}

void sign_in_show(PortalRequest *req) {
    if (!req->person && *portal_request_query(req, "out"))
        jtree_put_string(req->data, "notice", "You are signed out.");
    show_form(req, 200, "/");
}

void sign_in_at_provider(PortalRequest *req) {
    if (portal_settings.oidc)
        provider_begin(req, portal_request_query(req, "next"));
    else
        browser_return_to(req, "/");
}

/* Returns 0 if the password is right. Otherwise sets the page's fault and returns a status. */
static int try_password(PortalRequest *req, const char *name, const char *field,
                        const char *if_wrong) {
    PasswordAttempt attempt = {name, portal_request_secret_field(req, field),
                               scratch_take(slice_dup(req->head.remote_address)),
                               browser_known_as(req, name)};
    json_object *person = person_find(name);
    PasswordResult result = password_try(&attempt, jtree_get_string(person, "password"));

    if (result == PASSWORD_RIGHT)
        return 0;
    /* An unknown name is not logged, since it may be a password typed into the wrong field. */
    log_warning("%s for %s, from %s",
                result == PASSWORD_WRONG ? "a wrong password" : "too many guesses",
                person ? name : "an unknown name", attempt.address);
    form_fault(req, field,
               result == PASSWORD_WRONG
                   ? if_wrong
                   : scratch_printf("There have been too many wrong tries. Wait up to %d minutes.",
                                    ATTEMPT_WINDOW_MINUTES));
    if (result == PASSWORD_NOT_TRIED)
        buffer_printf(&req->headers, "Retry-After: %d\r\n", ATTEMPT_WINDOW_MINUTES * 60);
    return result == PASSWORD_WRONG ? 403 : 429;
}

static void welcome(PortalRequest *req, const char *name, const char *return_path,
                    const char *notice) {
    if (person_is_suspended(person_find(name))) {
        log_warning("%s is refused, since they are suspended", name);
        portal_request_refuse(req, 403, "You may not use this relay", "%s %s.", name,
                              claims_verdict_explain(CLAIMS_SUSPENDED));
        return;
    }
    db_begin();
    person_note_sign_in(name);
    browser_remember(req, name);
    browser_sign_in(req, name);
    db_commit();
    if (notice)
        form_finish(req, return_path, true, notice);
    else
        browser_return_to(req, return_path);
}

void sign_in_take(PortalRequest *req) {
    const char *name = person_spelled(portal_request_trimmed_field(req, "username"));
    int status = try_password(req, name, "password", "The name or the password is wrong.");

    if (status == 0)
        welcome(req, name, portal_request_field(req, "next"), NULL);
    else
        show_form(req, status, portal_request_field(req, "next"));
}

void sign_out_show(PortalRequest *req) {
    jtree_put_bool(req->data, "isNarrow", true);
    portal_request_page(req, 200, "sign-out", "Sign out");
}

void sign_out_take(PortalRequest *req) {
    browser_sign_out(req);
    browser_return_to(req, "/sign/in?out=1");
}

/* Viewing an invitation does not use it up, since mail programs prefetch links. */
static const char *find_invited(PortalRequest *req) {
    const char *name =
        jtree_get_bytes(ticket_find(TICKET_INVITATION, portal_request_query(req, "key")), "owner")
            .data;

    if (!name)
        portal_request_refuse(
            req, 404, "This invitation is over",
            "It has been used, or has expired. Sign in, or ask an administrator for a new one.");
    return name;
}

static void show_invitation(PortalRequest *req, int status, const char *name) {
    jtree_put_string(req->data, "username", name);
    jtree_put_string(req->data, "key", portal_request_query(req, "key"));
    jtree_put_bool(req->data, "isNarrow", true);
    portal_request_page(req, status, "invitation", "Choose your password");
}

void invitation_show(PortalRequest *req) {
    const char *name = find_invited(req);

    if (name)
        show_invitation(req, 200, name);
}

/* Returns the password's hash, or NULL with the fault in the page's data. */
static const char *take_new_password(PortalRequest *req, const char *name) {
    const char *password = portal_request_secret_field(req, "password");

    return form_fault(req, "password", password_fault(password, name)) ||
                   form_fault(req, "password",
                              strcmp(password, portal_request_secret_field(req, "again")) != 0
                                  ? "The two passwords differ. Type both again."
                                  : NULL)
               ? NULL
               : password_hash(password);
}

void invitation_take(PortalRequest *req) {
    const char *name = find_invited(req), *hash = name ? take_new_password(req, name) : NULL;

    if (!hash) {
        if (name)
            show_invitation(req, 400, name);
        return;
    }

    /* The invitation may have been used while the password was being hashed. */
    db_begin();
    if ((name = find_invited(req)))
        person_set_password(name, hash);
    db_commit();
    publish_logins();
    if (name)
        welcome(req, name, "/",
                "Welcome. Give the URL below to your assistant, and approve it when it asks.");
}

void password_show(PortalRequest *req) {
    portal_request_page(req, 200, "password", "Your password");
}

void password_take(PortalRequest *req) {
    int status = try_password(req, browser_user(req), "current", "This is not your password.");
    const char *hash = status == 0 ? take_new_password(req, browser_user(req)) : NULL;

    if (!hash) {
        portal_request_page(req, status ?: 400, "password", "Your password");
        return;
    }
    person_set_password(browser_user(req), hash);
    welcome(req, browser_user(req), "/account/password",
            "Your password is changed, and other browsers are signed out.");
}
