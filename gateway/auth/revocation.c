#include "gateway/auth/revocation.h"

#include "lib/base/text.h"

Result revocation_verdict(const char *kind) {
    if (!kind)
        return ok();
    if (text_equal(kind, "manifest"))
        return fail(REASON_REVOKED, "an operator revoked this manifest");
    if (text_equal(kind, "key"))
        return fail(REASON_REVOKED, "an operator revoked the key that signed this manifest");
    return fail(REASON_REVOKED, "an operator revoked this caller's %s", kind);
}
