#include "cli/common/new-token.h"

#include <errno.h>
#include <sys/random.h>

#include "lib/base/log.h"
#include "lib/base/text.h"

int token_generate(NewToken *token) {
    char random[32];

    if (getrandom(random, sizeof random, 0) != sizeof random)
        return log_errno(-EIO, "cannot make a token");
    slice_copy_to(token->text, SLICE(TOKEN_PREFIX));
    hex_format((Slice){random, sizeof random}, token->text + strlen(TOKEN_PREFIX));
    token->digest = digest_of(slice_of(token->text));
    return 0;
}
