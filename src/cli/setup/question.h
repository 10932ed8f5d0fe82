/* A question to whoever is at the terminal. */
#pragma once

/*
 * Returns a copy of the answer. With no answer or no terminal, that is one of `usual`, which may be
 * NULL.
 */
char *question_ask(const char *question, const char *usual);
