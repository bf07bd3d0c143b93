/* The counters, gauges and histograms behind /metrics. A metric appears once it is first used.
 * Anyone may read them, so labels come from small fixed sets and never name an org or a person.
 *
 *   static const Metric ops = {"capgate_ops_total", "Ops that ended.", METRIC_COUNTER, {"op", "status"}};
 *   metric_add(gateway->metrics, &ops, LABELS(op, status), 1);
 */
#pragma once

#include "lib/base/buffer.h"

#define METRIC_LABELS_MAX 4

typedef enum { METRIC_COUNTER, METRIC_GAUGE, METRIC_HISTOGRAM } MetricType;

/* Known by its address, so it must be static. */
typedef struct {
    const char *name;
    const char *help;
    MetricType type;
    const char *labels[METRIC_LABELS_MAX];
} Metric;

typedef struct {
    const char *values[METRIC_LABELS_MAX];
} MetricLabels;
#define LABELS(...) ((MetricLabels){{__VA_ARGS__}})
#define NO_LABELS ((MetricLabels){{0}})

typedef struct Metrics Metrics;
Metrics *metrics_new(Arena *arena);

void metric_add(Metrics *metrics, const Metric *metric, MetricLabels labels, double amount);
void metric_set(Metrics *metrics, const Metric *metric, MetricLabels labels, double value);
/* Histograms measure seconds, in buckets from 100 µs to a minute. */
void metric_observe(Metrics *metrics, const Metric *metric, MetricLabels labels, double seconds);

/* In Prometheus's text format, version 0.0.4. */
void metrics_write(const Metrics *metrics, Buffer *out);
