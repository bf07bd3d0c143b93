/* The worker's certificate: the one it was given, or a later one that it got for itself. A renewed key
 * never leaves the host. Only identity_keep() yields. */
#pragma once

#include "sandbox/worker/worker.h"

MUST_USE Result identity_load(Worker *worker);
/* A task: renews the certificate, with a new key, once two thirds of its life have passed. */
void identity_keep(void *worker);
