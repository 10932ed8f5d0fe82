#include "portal/http/submission.h"

#include "lib/base/secret.h"
#include "lib/db/db.h"
#include "lib/http/redirect.h"
#include "portal/http/browser.h"
#include "portal/store/stash.h"
#include "portal/store/tickets.h"

/* Longer than a request may take. */
#define CLAIM_SECONDS MINUTE_SECONDS
/* An answer with a cookie is only for a second tap: later it would replace a newer cookie. */
#define COOKIE_SECONDS MINUTE_SECONDS
#define WAIT_TIME (30 * SECOND)
#define LOOK_INTERVAL (50 * MSEC)

const char *submission_page(const PortalRequest *req) {
    if (req->is_post) {
        const char *page = portal_request_field(req, "form.page");

        return redirect_is_own_path(page) ? page : "/";
    }

    AUTO_BUFFER Buffer query = portal_request_query_without(req, (char *[]){"done", NULL});
    return scratch_printf("%.*s%s", SLICE_ARGS(req->path.size > 0 ? req->path : SLICE("/")),
                          query.size > 1 ? buffer_string(&query) : "");
}

void submission_prepare(PortalRequest *req) {
    jtree_put_string(req->data, "formId", secret_make().text);
    jtree_put_string(req->data, "formUser", browser_user(req));
    jtree_put_string(req->data, "formPage", submission_page(req));
    jtree_put_bool(req->data, "isPost", req->is_post);
}

bool submission_is_of_another(const PortalRequest *req) {
    const char *user = req->is_post ? portal_request_field(req, "form.user") : "";

    return *user && strcmp(user, browser_user(req)) != 0;
}

/* Returns true if this request is to act. Otherwise it has been answered. */
static bool claim(PortalRequest *req, const char *secret) {
    for (usec_t end = clock_now() + WAIT_TIME; clock_now() < end; usleep(LOOK_INTERVAL)) {
        json_object *earlier = stash_get(secret);

        if (!earlier && stash_claim(secret, CLAIM_SECONDS))
            return true;
        if (*jtree_get_string(earlier, "redirect")) {
            portal_request_repeat_redirect(req, jtree_get_string(earlier, "redirect"));
            return false;
        }
        db_yield();
    }
    portal_request_refuse(req, 409, "This may have been done",
                          "You have sent this form before, and that has had no answer yet. Look "
                          "whether your change is there before you try again.");
    return false;
}

void submission_run(PortalRequest *req, void (*handler)(PortalRequest *req)) {
    const char *secret = scratch_printf("%s\n%s\n%s", req->browser, browser_return_path(req),
                                        buffer_string(&req->body)),
               *user = browser_user(req);
    json_object *answer = scratch_object();

    if (req->is_post && !*portal_request_field(req, "form.id")) {
        handler(req);
        return;
    }
    if (!claim(req, secret))
        return;
    db_forget_commits();
    handler(req);

    /* Only for people, so that no stranger can fill the database. */
    user = req->person ? browser_user(req) : user;
    jtree_put_string(answer, "redirect", req->redirect);
    if (req->redirect && *user)
        stash_put(secret, user, answer,
                  strstr(req->redirect, "Set-Cookie:") ? COOKIE_SECONDS
                                                       : ticket_lifetime(TICKET_SIGN_IN));
    else
        stash_drop(secret);
}
