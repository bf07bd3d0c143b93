#include "gateway/frame/metrics.h"

#include "lib/base/map.h"

static const double bounds[] = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
                                0.1,    0.25,    0.5,    1,     2.5,    5,     10,   30,    60};
static const char *const type_names[] = {"counter", "gauge", "histogram"};

typedef struct {
    double value; /* a histogram's sum */
    double counts[COUNT(bounds) + 1];
} Series;

typedef struct {
    const Metric *metric;
    Map *series; /* by their labels, as written */
} Family;

struct Metrics {
    Arena *arena;
    Map *families;
    Buffer labels;
};

static void release_labels(void *buffer) {
    buffer_free(buffer);
}

Metrics *metrics_new(Arena *arena) {
    Metrics *metrics = NEW(arena, Metrics);
    *metrics = (Metrics){arena, map_new_in(arena), buffer_new(BUFFER_ROOMY)};
    arena_defer(arena, release_labels, &metrics->labels);
    return metrics;
}

static void write_label(Buffer *out, const char *name, const char *value) {
    if (out->size)
        buffer_append_byte(out, ',');
    buffer_append_text(out, name);
    buffer_append_text(out, "=\"");
    for (const char *at = value ? value : ""; *at; at++) {
        if (*at == '\\' || *at == '"' || *at == '\n')
            buffer_append_byte(out, '\\');
        buffer_append_byte(out, (char)(*at == '\n' ? 'n' : *at));
    }
    buffer_append_byte(out, '"');
}

static Series *series_of(Metrics *metrics, const Metric *metric, MetricLabels labels) {
    uintptr_t address = (uintptr_t)metric;
    Bytes key = {(const char *)&address, sizeof address};
    Family *family = map_get(metrics->families, key);
    if (!family) {
        family = NEW(metrics->arena, Family);
        *family = (Family){metric, map_new_in(metrics->arena)};
        map_put(metrics->families, key, family);
    }
    buffer_clear(&metrics->labels);
    for (size_t i = 0; i < METRIC_LABELS_MAX && metric->labels[i]; i++)
        write_label(&metrics->labels, metric->labels[i], labels.values[i]);
    Series *series = map_get(family->series, buffer_bytes(&metrics->labels));
    if (!series) {
        series = NEW(metrics->arena, Series);
        map_put(family->series, buffer_bytes(&metrics->labels), series);
    }
    return series;
}

void metric_add(Metrics *metrics, const Metric *metric, MetricLabels labels, double amount) {
    series_of(metrics, metric, labels)->value += amount;
}

void metric_set(Metrics *metrics, const Metric *metric, MetricLabels labels, double value) {
    series_of(metrics, metric, labels)->value = value;
}

void metric_observe(Metrics *metrics, const Metric *metric, MetricLabels labels, double seconds) {
    Series *series = series_of(metrics, metric, labels);
    size_t bucket = 0;
    while (bucket < COUNT(bounds) && seconds > bounds[bucket])
        bucket++;
    series->counts[bucket]++;
    series->value += seconds;
}

static void write_sample(Buffer *out, const char *name, const char *suffix, Bytes labels, double value) {
    if (labels.size)
        buffer_printf(out, "%s%s{%.*s} %.15g\n", name, suffix, BYTES_FORMAT(labels), value);
    else
        buffer_printf(out, "%s%s %.15g\n", name, suffix, value);
}

static void write_histogram(Buffer *out, const char *name, Bytes labels, const Series *series) {
    double total = 0;
    for (size_t i = 0; i <= COUNT(bounds); i++) {
        total += series->counts[i];
        buffer_printf(out, "%s_bucket{%.*s%s", name, BYTES_FORMAT(labels), labels.size ? "," : "");
        if (i < COUNT(bounds))
            buffer_printf(out, "le=\"%g\"} %.15g\n", bounds[i], total);
        else
            buffer_printf(out, "le=\"+Inf\"} %.15g\n", total);
    }
    write_sample(out, name, "_sum", labels, series->value);
    write_sample(out, name, "_count", labels, total);
}

void metrics_write(const Metrics *metrics, Buffer *out) {
    for (MapCursor entry = {0}; map_next(metrics->families, &entry);) {
        const Family *family = entry.value;
        const Metric *metric = family->metric;
        buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                      type_names[metric->type]);
        for (MapCursor at = {0}; map_next(family->series, &at);) {
            const Series *series = at.value;
            if (metric->type == METRIC_HISTOGRAM)
                write_histogram(out, metric->name, at.key, series);
            else
                write_sample(out, metric->name, "", at.key, series->value);
        }
    }
}
