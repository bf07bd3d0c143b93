/* Exact arithmetic on JSON numbers, by their decimal digits and never through a double. */
#pragma once

#include "lib/wire/json.h"

#define JSON_DIVISOR_DIGITS_MAX 36

bool json_is_integer(const Json *value); /* of any size: 3.0 and 1e400 alike */
/* Whether the number is more than 0, with at most JSON_DIVISOR_DIGITS_MAX significant digits. */
bool json_is_divisor(const Json *number);
bool json_is_multiple(const Json *number, const Json *divisor); /* of one that json_is_divisor() takes */
/* In a spelling that two numbers share only if they are equal. */
void json_write_exact(Buffer *out, const Json *number);
