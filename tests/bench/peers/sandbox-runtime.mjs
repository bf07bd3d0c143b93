// Prints the median nanoseconds that sandbox-runtime, as a library, takes to run /usr/bin/true with no network.
import { execSync } from "node:child_process";
import { SandboxManager } from "@anthropic-ai/sandbox-runtime";

await SandboxManager.initialize({
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [] },
});
/** @type {number[]} */
const samples = [];
for (let round = -2; round < Number(process.argv[2]); round++) {
  const began = process.hrtime.bigint();
  execSync(await SandboxManager.wrapWithSandbox("/usr/bin/true"));
  if (round >= 0) samples.push(Number(process.hrtime.bigint() - began));
}
await SandboxManager.reset();
console.log(samples.sort((a, b) => a - b)[samples.length >> 1]);
