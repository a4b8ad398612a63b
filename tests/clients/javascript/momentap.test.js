// Run by test_javascript.py, which gives it a service and its token.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { connect, MomentapError } from "../../../clients/javascript/momentap.js";

const url = process.env.SERVICE;
const config = { taps: 32, rule: { name: "lms", step: 0.005 } };
const x = Float64Array.from({ length: 20000 }, (_, n) => Math.sin(n * n));
const d = x.map((value, n) => 0.5 * value - 0.25 * (x[n - 1] ?? 0));

async function open(t, options, name = randomUUID()) {
  const f = await connect(url, name, { config, ...options });
  t.after(() => f.close());
  return f;
}

/** A WebSocket that breaks in place of delivering each message that `isLost` picks. */
const lossy = (isLost) =>
  class extends WebSocket {
    set onmessage(handler) {
      super.onmessage = (event) => (isLost(event.data) ? this.onclose() : handler(event));
    }
  };

test("it learns a system, and reports", async (t) => {
  const f = await open(t);
  const answer = f.process(x, d);
  assert.equal(f.pending, x.length);
  const { y, e } = await answer;
  assert.deepEqual(e, d.map((value, n) => value - y[n]));
  assert.deepEqual([f.position, f.pending, f.latency, f.config.taps], [x.length, 0, 0, 32]);
  assert.deepEqual((await f.weights()).slice(0, 2).map((w) => w.toFixed(6)), ["0.500000", "-0.250000"]);
  assert.equal((await f.report()).position, x.length);
  assert.ok((await f.snapshot()) instanceof Uint8Array);
});

test("arrays, single samples, rows and ready-made frames are the same samples", async (t) => {
  const [one, other] = [await open(t), await open(t)];
  const { e } = await one.process([1, 2, 3, 4], [4, 3, 2, 1]);
  const parts = [other.process(1, 4), other.process([], []), other.process([[2]], [[3]]), other.send([3, 2, 4, 1])];
  assert.deepEqual((await Promise.all(parts)).flatMap((part) => [...part.e]), [...e]);
});

test("channels are interleaved", async (t) => {
  const f = await open(t, { config: { ...config, inputs: 2, outputs: 2 }, format: "f32" });
  const { y, e } = await f.process([[1, 0], [1, 0]], [[200, 400], [0, 0]]);
  assert.deepEqual([y, e], [Float32Array.of(0, 0, 1, 2), Float32Array.of(200, 400, -1, -2)]);
});

test("a caller may reuse its arrays at once", async (t) => {
  const [f, frame] = [await open(t), Float64Array.of(1, 2)];
  const answers = [f.save(), f.send(frame)];
  frame.fill(0);
  assert.equal((await Promise.all(answers))[1].e[0], 2);
});

test("bad input is named, and changes nothing", async (t) => {
  const f = await open(t);
  for (const [call, message] of [
    [f.process([...x, NaN], [...d, 0]), /x\[20000\] is NaN/],
    [f.process([1, 2], [1]), /differ in length/],
    [f.process(["1"], [1]), /x\[0\]/],
    [f.process([1]), /d must be/],
    [f.send([1, 2, 3]), /multiple of 2/],
    [f.retune({ step: NaN }), /finite/],
    [f.retune({ stpe: 1 }), /stpe/],
  ].map(([promise, message]) => [promise.catch((error) => error), message])) {
    assert.ok((await call) instanceof MomentapError);
    assert.equal((await call).code, "invalid_input");
    assert.match((await call).message, message);
  }
  assert.equal((await f.report()).position, 0);
});

test("a call that diverges spoils none of those behind it", async (t) => {
  const [f, unbroken] = [await open(t), await open(t)];
  const calls = [f.process(x, d), f.process(x.map((value) => 1e4 * value), d), f.process(d, x, { adapt: false })];
  const [first, failed, last] = await Promise.allSettled(calls);
  assert.equal(failed.reason.code, "diverged");
  assert.deepEqual(first.value, await unbroken.process(x, d));
  assert.deepEqual(last.value, await unbroken.process(d, x, { adapt: false }));
  assert.equal(f.pending, 0);
});

test("any lost message is made up for, within a small buffer", async (t) => {
  const life = (f) =>
    Promise.all([f.process(x, d), f.retune({ step: 0.001 }), f.process(d, x), f.reset(), f.process(x, d), f.save()]);
  const expected = await life(await open(t));
  for (const word of ['"hello"', '"retune"', '"reset"', '"save"', "ArrayBuffer"]) {
    let losses = 0;
    const statuses = [];
    const WebSocket = lossy((data) => String(data).includes(word) && ++losses <= 2);
    const f = await open(t, { WebSocket, bufferBytes: 200_000, onstatus: (status) => statuses.push(status) });
    assert.deepEqual(await life(f), expected);
    assert.equal(f.position, x.length);
    assert.ok(losses > 0 && (word === '"hello"' || statuses.includes("reconnecting")), word);
  }
});

test("a connection that goes silent is replaced", async (t) => {
  const sockets = [];
  class Kept extends WebSocket {
    constructor(...given) {
      sockets.push(super(...given));
    }
  }
  const f = await open(t, { WebSocket: Kept, timeout: 2 });
  sockets[0].onmessage = () => {};
  assert.equal((await f.process(1, 2)).e[0], 2);
  assert.ok(sockets.length > 1);
});

test("ready() holds a producer back, and reports arrive", async (t) => {
  let onreport;
  const reported = new Promise((resolve) => (onreport = resolve));
  const f = await open(t, { onreport, reportInterval: 0.05 });
  for (let n = 0; n < 1000; n++) {
    await f.ready();
    f.process(x[n], d[n]);
    assert.ok(f.pending <= 257);
  }
  assert.ok((await reported).position > 0);
});

test("one writer at a time, and the next carries on", async (t) => {
  const name = randomUUID();
  const first = await open(t, {}, name);
  await first.process(x, d);
  await assert.rejects(connect(url, name), { code: "writer_attached" });
  const second = await open(t, { force: true }, name);
  await assert.rejects(first.process(x, d), { code: "superseded" });
  second.process(x, d);
  await second.close();
  await assert.rejects(second.process(x, d), { code: "closed" });
  assert.equal((await open(t, { config: undefined }, name)).position, 2 * x.length);
});

test("a connection that cannot work says why", async (t) => {
  await assert.rejects(connect(url, "absent"), { code: "not_found" });
  await assert.rejects(connect(url, "a", { token: "wrong" }), { code: "unauthorized" });
  await assert.rejects(connect(url, "a", { config: { tpas: 1 } }), /tpas/);
  await assert.rejects(connect(url, "a", { taps: 64 }), /config: \{ taps/);
  await assert.rejects(connect(url, "a", { config: { taps: 4, rule: { name: "lms", step: NaN } } }), /step must be finite/);
  await assert.rejects(connect(url, "a", { timeout: 0 }), /timeout/);
  for (const name of ["../a", undefined]) await assert.rejects(connect(url, name), { code: "invalid_name" });
  await assert.rejects(connect(url.replace("http", "ftp"), "a"), /should look like/);
  await assert.rejects(connect(url.replace("http://", ""), "absent"), /should look like/);

  const other = createServer((_, response) => response.end("{}")).listen(0, "127.0.0.1");
  await once(other, "listening");
  const elsewhere = `http://127.0.0.1:${other.address().port}`;
  await assert.rejects(connect(elsewhere, "a"), { code: "bad_response" });
  other.close().closeAllConnections();
  await assert.rejects(connect(elsewhere, "a", { timeout: 1000 }), { code: "unreachable" });
});

test("a bank that is not kept has a report for each channel", async (t) => {
  const name = randomUUID();
  let onreport;
  const pushed = new Promise((resolve) => (onreport = resolve));
  const f = await open(t, { config: { ...config, channels: 2 }, keep: false, onreport, reportInterval: 0.05 }, name);
  await f.process([...x].map((value) => [value, -value]), [...d].map((value) => [value, value]));
  assert.deepEqual((await f.weights())[0].map((w) => w.toFixed(6)), ["0.500000", "-0.500000"]);
  assert.deepEqual((await f.reports()).map((report) => report.position), [x.length, x.length]);
  assert.equal((await f.response(1)).values[0][0].toFixed(4), "-0.2500");
  assert.equal((await pushed).reports.length, 2);
  await assert.rejects(connect(url, name, { config: { ...config, channels: 2 } }), { code: "config_conflict" });
});

test("it tells a new filter from one that was there", async (t) => {
  const name = randomUUID();
  const first = await open(t, {}, name);
  await first.close();
  assert.deepEqual([first.isNew, (await open(t, {}, name)).isNew], [true, false]);
});
