// The workers, and draining them.
import { get, holds, post } from "../lib/api.js";
import { h, route } from "../lib/dom.js";
import { ago } from "../lib/format.js";
import { action, badge, card, empty, facts, header, keepFresh, loaded, table } from "../lib/widgets.js";

const REASONS = {
  Reason: (row) => h("code", row.reason),
  Why: (row) => row.message,
  Cure: (row) => row.cure,
};

function workerCard(worker, reload) {
  const verb = worker.draining ? "resume" : "drain";
  const change = () => post(route`/v1/workers/${worker.name}/${verb}`).then(reload);
  return card(
    undefined,
    h(
      "div.row",
      h("h2.title.grow", worker.name),
      holds(["ops"], "system") && action(worker.draining ? "Resume" : "Drain", change, "small"),
    ),
    facts({
      State: badge(worker.state),
      Production: badge(worker.verdict),
      Backend: worker.sandboxBackend,
      Load: worker.capacity && `${worker.running} of ${worker.capacity}`,
      Version: worker.version,
      Seen: ago(worker.seenAt),
    }),
    worker.reasons?.length > 0 && table(REASONS, worker.reasons),
  );
}

export function workersPage(page) {
  const content = loaded(async (reload) => {
    const { workers } = await get("/v1/workers");
    return workers.length
      ? workers.map((worker) => workerCard(worker, reload))
      : card(undefined, empty("No worker is enrolled."));
  });
  keepFresh(page.signal, 5e3, content);
  return [
    header("Workers", "The hosts that run sandboxes, and whether each is fit for production."),
    content,
  ];
}
