// For each line of input, takes that step and a screenshot with Playwright, and prints the nanoseconds it took.
// It gets the same Chromium and page as capgate does, and no way to any other host.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { chromium } = createRequire(new URL("../../tests/node/", import.meta.url))("playwright-core");
const [executablePath, url] = process.argv.slice(2);

const browser = await chromium.launch({
  executablePath,
  args: ["--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"],
});
const page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
await page.goto(url);
const steps = {
  navigate: () => page.goto(url),
  click: () => page.click("[name=gift]"),
  type: () => page.fill("[name=name]", "Ana"),
  read: () => page.locator("body").ariaSnapshot(),
};
for await (const name of createInterface({ input: process.stdin })) {
  const start = process.hrtime.bigint();
  await steps[name]();
  await page.screenshot();
  console.log(String(process.hrtime.bigint() - start));
}
await browser.close();
