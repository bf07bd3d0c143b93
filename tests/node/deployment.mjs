// A `capgate dev` for one test file, and the command aimed at it.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const here = dirname(fileURLToPath(import.meta.url));
export const program = resolve(here, "../..", process.env.CAPGATE_BUILD ?? "build", "cmd/capgate");

/** The first line of the stream that matches. */
export async function awaitLine(stream, pattern) {
  const seen = [];
  for await (const line of createInterface({ input: stream })) {
    if (pattern.test(line)) {
      setImmediate(() => stream.resume());
      return line.match(pattern);
    }
    seen.push(line);
  }
  throw new Error(`no line like ${pattern} in: ${seen.join("\n")}`);
}

export async function eventually(condition) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(25)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`never true: ${condition}`);
}

export async function stop(child) {
  if (child.exitCode === null && child.kill()) await once(child, "exit");
  return child.exitCode;
}

/** Whether a Python on this host has the marker among its arguments. */
export function pythonIsRunning(marker) {
  return readdirSync("/proc").some((pid) => {
    try {
      const line = readFileSync(`/proc/${pid}/cmdline`, "utf8");
      return line.startsWith("/usr/bin/python3") && line.includes(marker);
    } catch {
      return false;
    }
  });
}

/** `config` maps the paths of a config folder to their JSON; `flags` go to `capgate dev`. */
export async function startDeployment(config, flags = []) {
  const folder = mkdtempSync(join(tmpdir(), "capgate-node-"));
  chmodSync(folder, 0o755);
  for (const [name, content] of Object.entries(config)) {
    mkdirSync(dirname(join(folder, "config", name)), { recursive: true });
    writeFileSync(join(folder, "config", name), JSON.stringify(content));
  }
  const directory = join(folder, "state");
  const env = { ...process.env, CAPGATE_DIR: directory, CAPGATE_ORG: "demo" };
  const unflushed = "--postgres-setting=fsync=off"; // so that no deadline depends on a busy disk
  const dev = spawn(program, ["dev", "--config", join(folder, "config"), unflushed, ...flags], {
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  await awaitLine(dev.stdout, /^ready/);
  return {
    directory,
    env,
    /** Runs the command, and returns its JSON lines. */
    capgate: (args, input = "") =>
      execFileSync(program, [...args, "--json"], { env, input, encoding: "utf8" })
        .split("\n")
        .filter(Boolean)
        .map((line) => JSON.parse(line)),
    async close() {
      await stop(dev);
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
