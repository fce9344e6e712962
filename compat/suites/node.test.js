// The argument names the library that zeromq.js should find itself on.
const assert = require("node:assert/strict");
const net = require("node:net");
const { test } = require("node:test");
const zmq = require("zeromq");

async function join(t, binder, dialler, endpoint = "tcp://127.0.0.1:*") {
  t.after(() => [binder, dialler].forEach((socket) => socket.close()));
  await binder.bind(endpoint);
  dialler.connect(binder.lastEndpoint);
  return [binder, dialler];
}

test("the handshake shows which library runs", async (t) => {
  const [reply] = await join(t, new zmq.Reply(), new zmq.Request());
  const greeting = Buffer.alloc(64);
  greeting.write("\xff\0\0\0\0\0\0\0\0\x7f\x03\x01NULL", "latin1");
  const peer = net.connect(new URL(reply.lastEndpoint).port, "127.0.0.1");
  peer.write(greeting);
  let heard = Buffer.alloc(0);
  for await (const chunk of peer) {
    heard = Buffer.concat([heard, chunk]);
    // READY follows the greeting, and its second byte is its length.
    if (heard.length >= 66 + heard[65]) break;
  }
  assert.equal(heard.includes("X-Zestmq") ? "zestmq" : "libzmq", process.argv[2]);
});

test("requests of several frames are answered", async (t) => {
  const [reply, request] = await join(t, new zmq.Reply(), new zmq.Request());
  for (let n = 0; n < 1000; n++) {
    await request.send(["number", `${n}`]);
    await reply.send(await reply.receive());
    assert.deepEqual((await request.receive()).map(String), ["number", `${n}`]);
  }
});

test("small and large messages cross ipc:// in order", async (t) => {
  const [pull, push] = await join(t, new zmq.Pull(), new zmq.Push(), "ipc://@stream");
  const sent = Array.from({ length: 10000 }, (_, n) => Buffer.alloc(n % 100 ? 64 : 200000, `${n} `));
  const send = async () => {
    for (const message of sent) await push.send(message);
  };
  const receive = async () => {
    for (const message of sent) assert.deepEqual(await pull.receive(), [message]);
  };
  await Promise.all([send(), receive()]);
});

test("a CURVE handshake is reported as an event", async (t) => {
  const [server, client] = [zmq.curveKeyPair(), zmq.curveKeyPair()];
  const router = new zmq.Router({ curveServer: true, curveSecretKey: server.secretKey });
  const dealer = new zmq.Dealer({
    curveServerKey: server.publicKey,
    curvePublicKey: client.publicKey,
    curveSecretKey: client.secretKey,
  });
  const shaken = new Promise((resolve) => dealer.events.on("handshake", resolve));
  await join(t, router, dealer);
  await shaken;
  await dealer.send("secret");
  assert.equal(String((await router.receive())[1]), "secret");
});
