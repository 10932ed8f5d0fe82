/* The usage table. */
#pragma once

#include "telemetry/store.h"

extern const StoreOps usage_store_ops;

/*
 * The request has "by", a list of "hour", "day", "user", "server" and "tool"; and optionally a
 * "user", a "server", and "since" and "until" as text for timestamp_parse(). Those and the days are
 * in this program's time zone, whoever asks. The reply has "usage": rows with those keys, "calls",
 * "errors" and "seconds". It also has "since" and "until", in seconds since 1970.
 *
 * With the time at which the user was "removed", moves their counts to "USER (removed DATE)".
 */
extern const StoreQuestion usage_question;
