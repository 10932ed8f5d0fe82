/* What `maxResultSize` changes in a list of tools. */
#pragma once

#include "lib/json/json-writer.h"

void read_result_write_tool(JsonWriter *w);

/* Returns true if the tool's outputSchema might refuse a result with shorter strings and arrays. */
bool output_schema_resists_cuts(Slice tool);
