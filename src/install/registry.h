/* Queries a registry that has the API of the official MCP Registry. See lib/contract/install.h. */
#pragma once

/* Takes the arguments that follow INSTALL_REGISTRY_OPTION. Returns the exit status. */
int registry_main(int argc, char **argv);
