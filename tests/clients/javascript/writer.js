// Makes the calls that arrive on standard input, one JSON line each, without waiting in between, and prints the
// outcomes in order. The arguments are the URL, the filter's name and the options of `connect`.
import { createInterface } from "node:readline";
import { connect } from "../../../clients/javascript/momentap.js";

const [url, name, options] = process.argv.slice(2);
const plain = (_, value) => (ArrayBuffer.isView(value) ? Array.from(value) : value);
const print = (outcome) => console.log(JSON.stringify(outcome, plain));

const f = await connect(url, name, JSON.parse(options));
let printed = Promise.resolve();
for await (const line of createInterface({ input: process.stdin })) {
  const [method, ...given] = JSON.parse(line);
  const outcome = f[method](...given).then(
    (value) => ({ value }),
    (error) => ({ error: error.problem ?? String(error) }),
  );
  printed = printed.then(() => outcome).then(print);
}
await printed;
await f.close();
