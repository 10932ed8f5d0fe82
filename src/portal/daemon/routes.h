/* Which page a request is for, and who may have it. */
#pragma once

/* Serves the one request on that connection. */
void routes_serve(int fd);
