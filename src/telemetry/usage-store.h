/* The usage table. */
#pragma once

#include "telemetry/store.h"

extern const StoreOps usage_store_ops;

/*
 * The request has "since", in seconds since 1970; "by", a list of "hour", "day", "user", "server"
 * and "tool"; and optionally a "user". The reply has "usage": rows with those keys, "calls",
 * "errors" and "seconds".
 *
 * With the time at which the user was "removed", moves their counts to "USER (removed DATE)".
 */
extern const StoreQuestion usage_question;
