// The JavaScript row of clients.py: prints the seconds that `count` pipelined calls take.
import { connect } from "../clients/javascript/momentap.js";

const [url, size, count] = process.argv.slice(2);
const [x, d] = [0, 1].map(() => Float64Array.from({ length: Number(size) }, () => Math.random() - 0.5));
const f = await connect(url, "timed");
const started = performance.now();
let last;
for (let call = 0; call < count; call++) {
  await f.ready();
  last = f.process(x, d);
}
await last;
console.log((performance.now() - started) / 1000);
await f.close();
