// capgate as a client of remote MCP servers, as the official conformance suite meets it.
import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { assertConforms, conform, skip, starter } from "./conformance.mjs";
import { authFlags, authPlays } from "./conformance-auth.mjs";
import { startDeployment } from "./deployment.mjs";

let deployment;
before(async () => (deployment = await startDeployment(starter, authFlags)));
after(() => deployment.close());

const importing = ({ folder, url }) => [
  "tool",
  "import",
  folder,
  "--prefix",
  "s",
  "--mcp-url",
  url,
  "--allow-private-address",
];
const imported = ({ folder }) =>
  existsSync(join(folder, "tools")) ? readdirSync(join(folder, "tools")) : [];

/** For a server that lists nothing usable, so that the import is all there is to do. */
async function list(scene) {
  await scene.capgate(importing(scene));
  assert.deepEqual(imported(scene), []);
}

function calling(calls, review = () => {}) {
  return async (scene) => {
    await scene.capgate(importing(scene));
    review(scene);
    await scene.must(["apply", scene.folder]);
    const wanted = calls(scene);
    const lines = await scene.call(...wanted.map(([name, input]) => [`s_${name}`, input ?? {}]));
    assert.deepEqual(
      lines.map((line) => line.reason ?? line.status),
      wanted.map(([, , ending]) => ending ?? "ok"),
      JSON.stringify(lines),
    );
  };
}

const addition = calling(() => [["add_numbers", { a: 2, b: 3 }]]);

// elicitation-sep1034-client-defaults does not apply: capgate does not declare elicitation.
test("the conformance suite's client scenarios of 2025-11-25", { skip }, async () => {
  const plays = {
    initialize: list,
    tools_call: addition,
    "sse-retry": calling(() => [["test_reconnection"]]),
  };
  assertConforms(
    await conform(deployment, "2025-11-25", { ...plays, ...authPlays(deployment, "2025-11-25") }),
  );
});

test("the conformance suite's client scenarios of 2026-07-28", { skip }, async () => {
  const plays = {
    tools_call: addition,
    "request-metadata": list,
    "json-schema-ref-no-deref": list,
    "http-standard-headers": calling(() => [["test_headers"], ["my-hyphenated-tool"]]),
    "http-custom-headers": calling(
      ({ context }) => context.toolCalls.map((call) => [call.name, call.arguments]),
      // The scenario sends a null that its own schema forbids.
      ({ edit }) =>
        edit(
          "tools/s_test_custom_headers_null.json",
          (tool) => (tool.input.properties.verbose.type = ["boolean", "null"]),
        ),
    ),
    "http-invalid-tool-headers": calling(
      () => [["valid_tool", { region: "eu" }]],
      (scene) => assert.deepEqual(imported(scene), ["s_valid_tool.json"]),
    ),
    "sep-2322-client-request-state": calling(() => [
      ["test_mrtr_echo_state", {}, "vendor_error"],
      ["test_mrtr_unrelated"],
      ["test_mrtr_no_result_type"],
    ]),
  };
  // These are reached only by answering an elicitation that was never declared.
  const needElicitation = ["request-state-echoed", "jsonrpc-id-different", "no-state-omitted"];
  assertConforms(
    await conform(deployment, "2026-07-28", { ...plays, ...authPlays(deployment, "2026-07-28") }),
    needElicitation.map((check) => `sep-2322-client-${check}`),
  );
});
