// The filter behind one measurement. It lasts until `signal` aborts, and only a copy that is asked for stays.

import { connect } from "../../momentap.js";
import { call, filterPath, serviceUrl } from "../api.js";
import { savedToken } from "../token.js";
import { whenAborted } from "./duplex.js";

export class Measurement {
  name = `microphone-${crypto.randomUUID().slice(0, 8)}`;
  /** The client's stream. While it is open, the service holds on to a filter that it does not store. */
  filter;

  /** `stored` is for replicas, where only a stored filter can be reached through any of them. */
  async open({ config, stored, onstatus, signal }) {
    const path = filterPath(this.name);
    // Not left to `connect`, which would not wait as long as a first compilation can take.
    await call("PUT", path, { query: { keep: stored }, body: config });
    const discard = () => call("DELETE", path, { keepalive: true }).catch(() => {}); // It may be gone already.
    window.addEventListener("pagehide", discard, { signal });
    try {
      signal.throwIfAborted();
      this.filter = await connect(serviceUrl, this.name, { token: savedToken(), onstatus });
    } finally {
      whenAborted(signal, () => Promise.allSettled([this.filter?.close()]).then(discard));
    }
  }

  /** Store a copy, named by the local time so that the list has them in order. Returns the name. */
  async keep() {
    const local = new Date(Date.now() - 60_000 * new Date().getTimezoneOffset());
    const name = `room-${local.toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-")}`;
    await this.filter.save().catch(() => {}); // Without the stream there is still what the service has.
    const snapshot = await (await call("GET", filterPath(this.name, "/snapshot"))).blob();
    await call("PUT", filterPath(name, "/snapshot"), { body: snapshot });
    return name;
  }
}
