#include "gateway/dispatch/fairness.h"

#include <sys/param.h>

static bool goes_before(const OrgLoad *one, const OrgLoad *other) {
    return one->holding != other->holding ? one->holding < other->holding : one->served < other->served;
}

OrgChoice fairness_choose_org(const OrgLoad *orgs, size_t count, int64_t burst, int64_t now) {
    int64_t least_demand = INT32_MAX, fewest_held = INT64_MAX, all_starting = 0;
    for (size_t i = 0; i < count; i++) {
        const OrgLoad *org = &orgs[i];
        /* An org with a backlog is not quiet: pacing one flood for another's sake would only idle workers. */
        if (now - org->active_at < PACING_MS && org->waiting <= 1)
            least_demand = MIN(least_demand, org->holding + org->waiting);
        if (now - org->active_at < RESERVING_MS)
            fewest_held = MIN(fewest_held, org->holding);
        all_starting += org->starting;
    }
    OrgChoice choice = {.org = NO_CHOICE};
    for (size_t i = 0; i < count; i++) {
        const OrgLoad *org = &orgs[i];
        if (org->waiting == 0 || org->passed_over)
            continue;
        int64_t starting = now - org->placed_at < GIVE_WAY_MS ? all_starting : org->starting;
        if (org->holding + org->waiting > 2 * (least_demand + 1) && starting >= burst)
            choice.paced = true;
        else if (choice.org == NO_CHOICE || goes_before(org, &orgs[choice.org]))
            choice.org = i;
    }
    choice.leaves_reserve = choice.org != NO_CHOICE && orgs[choice.org].holding > fewest_held;
    return choice;
}

size_t fairness_choose_worker(const WorkerLoad *workers, size_t count, bool leaves_reserve) {
    size_t best = NO_CHOICE;
    double lightest = 0;
    for (size_t i = 0; i < count; i++) {
        const WorkerLoad *worker = &workers[i];
        if (worker->assigned >= worker->capacity - (leaves_reserve ? worker->capacity / RESERVE_PART : 0))
            continue;
        double load = (double)(worker->assigned + worker->elsewhere) / (double)worker->capacity +
                      (double)worker->sessions - (worker->has_files ? 0.5 : 0);
        if (best == NO_CHOICE || load < lightest) {
            best = i;
            lightest = load;
        }
    }
    return best;
}
