/* A manifest's limits on one sandbox, and their defaults. */
#include "lib/wire/manifest.h"

#include <string.h>

#define CPU_MILLIS_MIN 10
#define CPU_MILLIS_MAX 1024000

/* "QUOTA PERIOD", as in cgroup v2's cpu.max; 0 for anything else. */
static int64_t millis_of_quota(Arena *arena, const char *text) {
    const char *space = text ? strchr(text, ' ') : NULL;
    int64_t quota = 0, period = 0;
    if (!space || !text_to_int(text_from(arena, (Bytes){text, (size_t)(space - text)}), &quota) ||
        !text_to_int(space + 1, &period) || period <= 0 || quota <= 0 || quota > INT64_MAX / 1000)
        return 0;
    return quota * 1000 / period;
}

static Result check_limits(Arena *arena, void *value) {
    Limits *limits = value;
    if (!limits->cpu_max)
        limits->cpu_max = json_new_int(arena, 1);
    double cpus = json_double(limits->cpu_max);
    limits->cpu_millis = cpus > 0 && cpus <= CPU_MILLIS_MAX
                             ? (int64_t)(cpus * 1000 + 0.001)
                             : millis_of_quota(arena, json_text(limits->cpu_max));
    if (limits->cpu_millis < CPU_MILLIS_MIN || limits->cpu_millis > CPU_MILLIS_MAX)
        return fail(REASON_INVALID_REQUEST,
                    "cpuMax must be a number of CPUs from 0.01 to 1024, or a quota and "
                    "a period such as \"50000 100000\"");
    return ok();
}

#define TIB (1024 * GIB)
#define SIZE_LIMIT(name, member, least, usual) \
    INT_FIELD(name, Limits, member), .always = true, .min = (least), .max = 1024 * TIB, .fallback = (usual)

static const Field limits_fields[] = {
    {INT_FIELD("pidsMax", Limits, pids_max), .always = true, .min = 1, .max = 4194304, .fallback = 256,
     .help = "Processes and threads at once."},
    {SIZE_LIMIT("memoryMaxBytes", memory_max_bytes, MIB, 2 * GIB), .help = "Memory; there is no swap."},
    {JSON_FIELD("cpuMax", Limits, cpu_max),
     .help = "CPUs, such as 0.5, or cgroup's \"QUOTA PERIOD\". Default 1."},
    {SIZE_LIMIT("ioMax", io_max, 4 * KIB, 512 * MIB), .help = "Disk bytes a second, each way."},
    {SIZE_LIMIT("workspaceOutputMaxBytes", workspace_output_max_bytes, 1, GIB),
     .help = "What one op may write under output/."},
    {SIZE_LIMIT("workspaceLogsMaxBytes", workspace_logs_max_bytes, 1, 64 * MIB),
     .help = "What one op may write under logs/."},
    {SIZE_LIMIT("workspaceTmpMaxBytes", workspace_tmp_max_bytes, 1, GIB), .help = "The size of tmp/."},
    {SIZE_LIMIT("workspaceFilesMax", workspace_files_max, 1, 100000),
     .help = "Files and folders in each writable place."},
    {INT_FIELD("modelTokensMax", Limits, model_tokens_max), .min = 1, .max = 1024 * TIB,
     .help = "Tokens in and out of model profiles, over a whole chain of runs. Default no limit."},
    {0},
};
const Shape limits_shape = {.size = sizeof(Limits), .fields = limits_fields, .check = check_limits};

Limits limits_default(Arena *arena) {
    Limits limits;
    ignore(shape_decode(arena, &limits_shape, json_new_object(arena), &limits));
    return limits;
}
