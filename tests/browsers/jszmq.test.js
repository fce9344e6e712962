import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import jszmq from "jszmq";
import { cat } from "./programs.js";

function connect(t, type, url) {
  const socket = new jszmq[type]();
  t.after(() => socket.close());
  socket.connect(url);
  return socket;
}

const receive = async (socket) => (await once(socket, "message")).map(String);

for (const [theirs, ours] of [["Req", "rep"], ["Dealer", "router"]]) {
  test(`${theirs} is answered`, async (t) => {
    const socket = connect(t, theirs, (await cat(t, ours, "ws", "--echo")).url);
    socket.send(["one", "two"]);
    assert.deepEqual(await receive(socket), ["one", "two"]);
  });
}

test("Push is read", async (t) => {
  const pull = await cat(t, "pull", "ws");
  connect(t, "Push", pull.url).send(["one", "two"]);
  assert.equal(await pull.printed(), "one\ttwo");
});

test("Pull is sent to", async (t) => {
  const push = await cat(t, "push", "ws", "--send", "one\ttwo");
  assert.deepEqual(await receive(connect(t, "Pull", push.url)), ["one", "two"]);
});

test("Sub gets its topics", async (t) => {
  const pub = await cat(t, "pub", "ws", "--wait-for-subscribers", "1", "--send", "price\t1");
  const socket = connect(t, "Sub", pub.url);
  socket.subscribe("price");
  assert.deepEqual(await receive(socket), ["price", "1"]);
});
