/* exec_code in tests. The code is taken as written; `more` has further arguments (with ' for "), or is NULL.
 */
#pragma once

#include "tests/support/stack.h"

const char *code_arguments(const char *code, const char *more);
const char *code_op(const char *code, const char *more);
/* The width of a PNG that is given in base64. Fails the test for anything else. */
int64_t png_width(const char *base64);
