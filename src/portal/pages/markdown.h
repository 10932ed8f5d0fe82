/* Servers describe their tools in Markdown, for models. People get the plain text. */
#pragma once

#include "lib/base/slice.h"

/* Returns one paragraph, in scratch memory. */
const char *markdown_to_text(Slice markdown);
/* Cuts the text after that many characters, with an ellipsis. */
const char *text_shortened(const char *text, size_t n_characters);
