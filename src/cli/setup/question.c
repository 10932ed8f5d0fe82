#include "cli/setup/question.h"

#include <stdio.h>

#include "lib/base/slice.h"

char *question_ask(const char *question, const char *usual) {
    AUTO_FREE char *line = NULL;
    Slice answer = SLICE_NONE;

    if (isatty(STDIN_FILENO)) {
        fprintf(stderr, "%s%s%s%s: ", question, usual ? " [" : "", usual ?: "", usual ? "]" : "");
        if (getline(&line, &(size_t){0}, stdin) > 0)
            answer = slice_trim(slice_of(line));
    }
    return answer.size > 0 ? slice_dup(answer) : usual ? strdup(usual) : NULL;
}
