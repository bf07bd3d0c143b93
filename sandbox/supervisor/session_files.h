/* A process session's workspace. Each area lives in a volume of the session's own, above the tree that it
 * opened with. Before a step it receives what other ops changed, and after it its own changes are collected.
 *
 * - Its files are read and written only by a child task, which follows no link, while its processes are
 *   frozen: scanner.h finds its changes, and exchange.h makes way for those of others.
 * - The step's snapshot wins at every path. What the session wrote there and the gateway has not merged moves
 *   to a name beside it, and the step's violations say so.
 * - Changes that the gateway did not merge (SessionTerms.merged_step) are collected again.
 * - A step that runs alone sees exactly its snapshot. Until it is collected, the other processes stay frozen
 *   and their uncollected changes are out of sight.
 *
 * `job` is a step whose job->snapshot has been entered, or an unasked closing, which has none. The slot must
 * stay in the stage (no slot_unstage()). All of these yield. */
#pragma once

#include "sandbox/supervisor/job.h"

typedef struct SessionFiles SessionFiles;

/* In place of slot_mount_workspace(), on job->slot. Free it even after a failure. */
MUST_USE Result session_files_open(SandboxJob *job, SessionFiles **files);

/* Before each step's release, the first's too, and after its link's review. `spared` is the process that a
 * step which runs alone is addressed to, by its number in the sandbox, or 0. After a failure, close. */
MUST_USE Result session_files_receive(SessionFiles *files, SandboxJob *job, pid_t spared);

/* After each step, however it ended: fills job->harvest, and lets the other processes go on. With
 * `ends_started`, every process that a step which ran alone has started is killed first. A failure is the
 * step's; the session may live on, and its changes stay for the next collection. */
MUST_USE Result session_files_collect(SessionFiles *files, SandboxJob *job, bool ends_started);

/* The last collection's changes count as the session's own again: for a report that could not carry them. */
void session_files_take_back(SessionFiles *files);

/* Between slot_reap() and slot_tear_down(slot, NULL): fills job->harvest with all that is left to collect. It
 * takes the place of session_files_collect(), and first receives if the step has not. */
MUST_USE Result session_files_close(SessionFiles *files, SandboxJob *job);

/* After the slot's teardown. NULL is fine. */
void session_files_free(SessionFiles *files);
