/* Project quotas, on ext4 and XFS. `filesystem` is any descriptor on the one in question. */
#pragma once

#include "lib/base/result.h"

/* Whether the filesystem enforces them, and this process may set them. */
bool quotas_available(int filesystem);
/* Charges an empty folder, and all that is later made in it, to the project. */
MUST_USE Result quota_assign(int folder, uint32_t project);
/* Lets the project use this much more than it does now. */
MUST_USE Result quota_grant(int filesystem, uint32_t project, int64_t bytes, int64_t files);
bool quota_release(int filesystem, uint32_t project);
