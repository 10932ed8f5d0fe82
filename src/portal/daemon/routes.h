/* Routes a request to its handler, and checks who may use each route. */
#pragma once

/* Serves the one request on that connection. */
void routes_serve(int fd);
