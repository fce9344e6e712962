import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { chromium } from "playwright-core";
import { cat, start } from "./programs.js";

const site = createServer((request, response) => {
  response.setHeader("Content-Type", "text/html");
  response.end(request.url === "/feed" ? readFileSync(process.env.EXAMPLE_PAGE) : "");
}).listen(0, "127.0.0.1");
await once(site, "listening");
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--host-resolver-rules=MAP other.test 127.0.0.1"],
});
after(() => browser.close().then(() => site.close()));

const origin = (host) => `http://${host}:${site.address().port}`;

async function visit(host, path = "/") {
  const page = await browser.newPage({ ignoreHTTPSErrors: true });
  await page.goto(origin(host) + path);
  return page;
}

// Runs in the page: sends one frame as a DEALER, and says what became of it.
function echo([url, size]) {
  const sent = Uint8Array.from({ length: 1 + size }, (_, at) => at % 251);
  const socket = new WebSocket(url, "ZWS2.0");
  socket.binaryType = "arraybuffer";
  socket.onopen = () => [Uint8Array.of(0), sent].forEach((frame) => socket.send(frame));
  return new Promise((resolve) => {
    socket.onclose = () => resolve("refused");
    socket.onmessage = () => {
      socket.onmessage = ({ data }) => resolve(new Uint8Array(data).join() === sent.join() ? "echoed" : "changed");
    };
  });
}

test("the example shows a live feed, and outlasts its publisher", async (t) => {
  const page = await visit("localhost", "/feed");
  const lemon = page.locator("tr:has-text('price.lemon') td + td");
  for (let run = 0; run < 2; run++) {
    const publisher = start(t, "examples/web_feed");
    await page.getByText("Connected", { exact: true }).waitFor();
    const price = await lemon.textContent();
    assert.match(price, /^\d+\.\d\d$/);
    await lemon.filter({ hasNotText: price }).waitFor();
    assert.equal(await page.locator("tr").count(), 3);
    publisher.child.kill();
    await page.getByText("Disconnected").waitFor();
  }
});

test("frames of any size come back, over ws and wss", async (t) => {
  const request = "req -x509 -newkey rsa:2048 -noenc -subj /CN=test -keyout key.pem -out cert.pem";
  execFileSync("openssl", request.split(" "), { stdio: "ignore" });
  const page = await visit("127.0.0.1");
  const schemes = { ws: [], wss: ["--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem"] };
  for (const [scheme, words] of Object.entries(schemes)) {
    const { url, child } = await cat(t, "router", scheme, "--echo", ...words);
    child.stdout.on("data", () => {});
    // Chromium fragments the longer ones.
    for (const size of [0, 124, 125, 65_534, 65_535, 200_000, 3_000_000]) {
      assert.equal(await page.evaluate(echo, [url, size]), "echoed", `${size} bytes over ${scheme}`);
    }
  }
});

test("another site's page gets in only if it is listed", async (t) => {
  const page = await visit("other.test");
  const closed = await cat(t, "router", "ws", "--echo");
  assert.equal(await page.evaluate(echo, [closed.url, 1]), "refused");
  await closed.said(/other\.test/);
  const open = await cat(t, "router", "ws", "--echo", "--allow-origin", origin("other.test"));
  assert.equal(await page.evaluate(echo, [open.url, 1]), "echoed");
});
