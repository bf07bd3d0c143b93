/* What a development deployment needs in its database before a gateway can serve it. */
#pragma once

#include "cli/dev/deployment.h"

/* The schema, the gateway's login, org demo and an admin's token. */
MUST_USE Result records_create(const Deployment *deployment);
/* Replaces the admin's token unless the database knows it and it has a month to live. */
MUST_USE Result records_renew_token(const Deployment *deployment);
MUST_USE Result records_enrol_worker(const Deployment *deployment, const char *name);
