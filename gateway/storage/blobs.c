/* Where large blobs are kept, and sweeping away the bytes of abandoned uploads and collected blobs. */
#include "lib/store/blobs.h"
#include "gateway/frame/gateway.h"
#include "gateway/frame/metrics.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/store/bucket.h"

#define UPLOAD_IDLE_MS HOUR_MS

typedef struct {
    S3Options s3;
    const char *ca_file;
    int64_t interval_ms;
    Gateway *gateway;
    S3 *bucket;
} Blobs;

static const Flag flags[] = {
    {"s3-url", FLAG_TEXT, offsetof(Blobs, s3.url), "URL",
     "Keep large blobs in this S3-compatible bucket, not in PostgreSQL."},
    {"s3-region", FLAG_TEXT, offsetof(Blobs, s3.region), "NAME", "The bucket's region.",
     .fallback = "us-east-1"},
    {"s3-credentials-file", FLAG_TEXT, offsetof(Blobs, s3.credentials_file), "FILE",
     "JSON with AccessKeyId, SecretAccessKey and perhaps SessionToken."},
    {"s3-ca-file", FLAG_TEXT, offsetof(Blobs, ca_file), "FILE",
     "Whom the store's certificate must chain to, if not the system's authorities."},
    {"blob-sweep-interval", FLAG_DURATION, offsetof(Blobs, interval_ms), "TIME",
     "How often to free the bytes of blobs that are gone.", .fallback = "5m"},
    {0},
};

static void keep_sweeping(void *state) {
    const Blobs *blobs = state;
    Gateway *gateway = blobs->gateway;
    for (int64_t removed; task_sleep(gateway->loop, blobs->interval_ms);) {
        log_failure(blobs_sweep_uploads(gateway->db, UPLOAD_IDLE_MS, &removed), "sweeping abandoned uploads");
        log_failure(bucket_sweep(gateway->db, &removed), "deleting objects");
    }
}

static Result start(Gateway *gateway, void *state) {
    Blobs *blobs = state;
    blobs->gateway = gateway;
    if (!blobs->s3.url != !blobs->s3.credentials_file)
        return fail(REASON_USAGE, "--s3-url and --s3-credentials-file go together");
    if (blobs->interval_ms < 1)
        return fail(REASON_USAGE, "--blob-sweep-interval must be more than nothing");
    if (blobs->ca_file)
        TRY(file_read_text(gateway->arena, blobs->ca_file, MIB, &blobs->s3.authorities));
    if (blobs->s3.url)
        TRY(s3_open(gateway->loop, gateway->arena, &blobs->s3, &blobs->bucket));
    Result attached = bucket_attach(gateway->db, blobs->bucket);
    if (succeeded(attached))
        task_spawn(gateway->loop, keep_sweeping, blobs);
    else
        s3_close(blobs->bucket);
    return attached;
}

static void stop(Gateway *gateway, void *state) {
    (void)gateway;
    s3_close(((Blobs *)state)->bucket);
}

static void measure(Gateway *gateway, void *state) {
    static const Metric requests = {
        "capgate_s3_requests_total", "Requests to the object store.", METRIC_COUNTER, {"outcome"}};
    const Blobs *blobs = state;
    if (!blobs->bucket)
        return;
    S3Usage usage = s3_usage(blobs->bucket);
    metric_set(gateway->metrics, &requests, LABELS("ok"), (double)(usage.requests - usage.failures));
    metric_set(gateway->metrics, &requests, LABELS("failed"), (double)usage.failures);
}

const Service blobs_service = {"blobs", sizeof(Blobs), flags, start, stop, .measure = measure};
