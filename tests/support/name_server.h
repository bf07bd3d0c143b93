/* A name server that is a task on the test's own loop, so a look-up that held the loop would get no answer.
 */
#pragma once

#include "tests/support/check.h"

/* Makes it this test's only resolver, which takes root. db.test is 127.0.0.1, and there is no other name. Its
 * first answer is late by delay_ms, or until name_server_hurry(). The C library waits 30 s for one. */
void name_server_start(int64_t delay_ms);
void name_server_hurry(void);
size_t name_server_answers(void);
