// What the dashboard's test files share: a deployment with a browser, and ways to drive both.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";

import { launch, openPage } from "./chromium.mjs";
import { program, startDeployment } from "./deployment.mjs";

export const PHONE = { viewport: { width: 390, height: 780 }, isMobile: true, hasTouch: true };

export const python = (code) =>
  JSON.stringify({ op: "exec_argv", args: { argv: ["/usr/bin/python3", "-c", code] } });
export const write = (path, content) => JSON.stringify({ op: "artifact_write", args: { path, content } });
export const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();
export const sees = (scope, words) => scope.getByText(words).first().waitFor();

/** The arguments are those of startDeployment(). */
export async function startInspector(config, flags) {
  const [deployment, browser] = await Promise.all([startDeployment(config, flags), launch()]);
  const origin = JSON.parse(readFileSync(join(deployment.directory, "context.json"))).apiUrl;

  /** Starts a run, and gives its result lines once it has ended. */
  async function run(ops, ...runFlags) {
    const options = { env: deployment.env, stdio: ["pipe", "pipe", "ignore"] };
    const child = spawn(program, ["run", ...runFlags], options);
    child.stdin.end(ops.join("\n"));
    return (await text(child.stdout))
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line));
  }

  /** Fills in the page's sign-in form with a new token. */
  async function enterToken(page, role, person) {
    const [{ token }] = deployment.capgate(["token", "create", person, "--role", role]);
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
  }

  /** A new browser context, signed in with a role such as "demo:expert". */
  async function signIn(role, options, person = `${role.split(":").at(-1)}@example.com`) {
    const page = await openPage(browser, origin, options);
    await page.goto("/");
    await enterToken(page, role, person);
    await page.getByRole("heading", { name: "Overview" }).waitFor();
    return page;
  }

  async function close() {
    await browser.close();
    await deployment.close();
  }
  return { deployment, browser, origin, run, enterToken, signIn, close };
}
