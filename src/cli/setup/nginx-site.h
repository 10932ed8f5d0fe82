/* The site that 'mcp-relay setup' gives the host's nginx. Each function logs its failure. */
#pragma once

#include "lib/base/buffer.h"

#define NGINX_SITE "/etc/nginx/sites-available/mcp-relay"
#define NGINX_SITE_LINK "/etc/nginx/sites-enabled/mcp-relay"

typedef struct NginxSite {
    const char *url;
    const char *certificate, *key; /* NULL to look for them */
    bool has_written, has_enabled; /* what nginx_site_undo() is to take back */
} NginxSite;

/*
 * Writes and enables the site, unless that is done or another site serves the relay at that URL. It
 * does not reload nginx, and undoes a site that nginx refuses, or whose name another has.
 */
bool nginx_site_ensure(NginxSite *site);
void nginx_site_undo(NginxSite *site);

/* Reloads nginx if need be, and returns true once the portal answers through it. */
bool nginx_site_serve(const NginxSite *site);
