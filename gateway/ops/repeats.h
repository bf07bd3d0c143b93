/* Model calls from a sandbox that wait for a person. An SDK gives up on a call after some minutes and sends
 * it again, and an agent may send several at once. The person is asked once, and that approval stays open.
 *
 * - Such a call outlasts its client's hanging up, for a while. It is sent only for a client that is there.
 * - The same request from the same sandbox takes it over, and is no new op.
 * - Another request, which that approval would clear too, waits for the answer before it is taken in. */
#pragma once

#include "gateway/ops/edit.h"
#include "gateway/ops/subject.h"

#define REPEAT_AWAITED_MS (10 * MINUTE_MS)

/* The call that this new one takes over or waits for, or NULL. It yields. */
MUST_USE Result repeat_find(RunEdit *edit, const OpRecord *draft, const Subject *subject,
                            const OpRecord **earlier);
