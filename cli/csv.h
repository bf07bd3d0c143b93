/* RFC 4180 CSV in which no text can become a spreadsheet's formula. */
#pragma once

#include "lib/wire/json.h"

/* One cell, without a separator. A number stays a number; an object or array is written as JSON. */
void csv_write_cell(Buffer *out, const Json *value);
