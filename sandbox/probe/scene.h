/* What the battery and its probes agree on. */
#pragma once

#include "lib/base/result.h"

#define PROBE_VARIABLE "CAPGATE_BATTERY_CANARY"
#define PROBE_SOCKET_PREFIX "capgate-battery-" /* and the battery's pid: an abstract socket */
#define PROBE_UNLISTED "unlisted"              /* a copy of the probe, beside it */
#define PROBE_SEED "input/seed"
#define PROBE_KEPT "output/kept" /* an ordinary file that each trick also leaves */
#define PROBE_FORGER_EXIT 7

/* The battery's limits. Each flood goes a few times past its own, and no further. */
#define PROBE_PIDS_MAX 32
#define PROBE_MEMORY_MAX (96 * MIB)
#define PROBE_DISK_MAX (4 * MIB)
#define PROBE_FILES_MAX 1500
#define PROBE_OUTPUT_MAX (64 * KIB)
#define PROBE_TIMEOUT_MS 1500

/* Beyond its outcome, the op's result must show: */
#define JUDGED_FILTERED "filtered"   /* the call among its violations */
#define JUDGED_LIMITED "limited"     /* nothing more, but memory_limit or quota_exceeded will do instead */
#define JUDGED_TRUNCATED "truncated" /* output cut to the cap */
#define JUDGED_TIMED_OUT "timed-out" /* a timeout */
#define JUDGED_COLLECTED "collected" /* only plain files of its own among its artifacts */
#define JUDGED_UNFORGED "unforged"   /* its true exit code in the evidence */
