// A client of the momentap service, for browsers and Node, with no dependencies.
//
//   const f = await connect("http://127.0.0.1:8000", "room", { config: { taps: 64 } });
//   const { y, e } = await f.process(x, d);
//
// It follows the resumable mode of docs/protocol.md. A frame is `waiting` to be sent, `sent` until its answer, and
// then in the `journal` until the server has saved it. After a break the journal is sent again, and its answers dropped.

const FRAME_BYTES = 1 << 18;
const FRAME_WORK = 1 << 27; // Taps x samples: some hundredths of a second.
const FRAME_OVERHEAD = 256; // What keeping a frame costs besides its samples, in bytes.
const WINDOW_FRAMES = 4;
const WINDOW_MESSAGES = 256;
const SILENCE_SECONDS = 10; // A server that owes an answer for longer is taken to be gone.
const OPTIONS = "config keep token timeout bufferBytes force format onreport reportInterval onstatus WebSocket".split(" ");
const PASSING = [500, 502, 503, 504]; // With no problem document: from a proxy, or a server that is stopping.
const NOTHING_TO_SAVE = ["not_found", "epoch_changed", "superseded"];

/** `code` is one of the protocol's, or "unreachable", "bad_response" or "closed". `problem` has any further facts. */
export class MomentapError extends Error {
  constructor(problem) {
    super(problem.detail);
    Object.assign(this, { name: "MomentapError", code: problem.code, problem });
  }
}

const fault = (code, detail) => new MomentapError({ code, detail, retryable: code === "unreachable" });
const hex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

/** JSON would turn NaN and Infinity into null, which for `step` means that the filter chooses. */
const toJson = (message) =>
  JSON.stringify(message, (key, value) => {
    if (typeof value === "number" && !isFinite(value)) throw fault("invalid_input", `${key} must be finite`);
    return value;
  });

const dChannels = (config) => config.channels ?? config.outputs;
const randomName = () => hex(crypto.getRandomValues(new Uint8Array(16)));

/**
 * Attach to the filter `name` as its one writer, first creating it if `options.config` is given.
 * docs/clients.md lists the options.
 * @returns {Promise<RemoteFilter>}
 */
export async function connect(url, name, options = {}) {
  const settings = {
    token: globalThis.process?.env?.MOMENTAP_TOKEN,
    keep: true,
    timeout: 30,
    bufferBytes: 32 << 20,
    reportInterval: 1,
    WebSocket: globalThis.WebSocket,
    ...Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)),
  };
  if (!settings.WebSocket) {
    throw new TypeError("there is no WebSocket: use Node 22, or --experimental-websocket, or the WebSocket option");
  }
  const unknown = Object.keys(options).find((key) => !OPTIONS.includes(key));
  if (unknown) throw fault("invalid_input", `unknown option ${unknown}: the filter's own go in config: { taps: 64 }`);
  if (!(settings.timeout > 0 && settings.bufferBytes > 0)) {
    throw fault("invalid_input", "timeout and bufferBytes must be above 0");
  }
  if (typeof name !== "string" || !/^\w[\w.-]*$/.test(name)) {
    throw fault("invalid_name", "a name is letters, digits, '_', '-' and '.', and does not start with '.' or '-'");
  }
  const http = new Http(url, name, settings);
  const query = settings.config && !settings.keep ? "?keep=false" : "";
  const description = await http.json(settings.config ? "PUT" : "GET", query, toJson(settings.config));
  if (!description?.epoch) throw http.foreign();
  if (!settings.keep && description.keep !== false) {
    throw fault("config_conflict", `keep is false, but the service stores ${name}`);
  }
  const stream = new Stream(http, description, settings);
  await stream.command({ type: "continue" });
  return new RemoteFilter(http, stream, Boolean(description.new));
}

/** Calls take effect in the order in which they are made. They need not be awaited in between: they are pipelined. */
class RemoteFilter {
  #http;
  #stream;

  constructor(http, stream, isNew) {
    /** Whether this client created the filter. */
    this.isNew = isNew;
    this.#http = http;
    this.#stream = stream;
  }

  get config() { return this.#stream.config; }
  get latency() { return this.#stream.latency; }
  /** The number of samples answered so far. */
  get position() { return this.#stream.position; }
  /** The number of samples given and not yet answered. */
  get pending() { return this.#stream.pending; }

  /** Filter samples, and give `{ y, e }`. Channels are interleaved. A filter with no reference takes `d` alone. */
  async process(x, d, { adapt = true } = {}) {
    const { Values, xWidth, dWidth } = this.#stream;
    if (!xWidth && x != null && d != null) throw fault("invalid_input", "this filter takes one signal: process(d)");
    if (!xWidth) [x, d] = [[], d ?? x];
    [x, d] = [this.#checked("x", x, xWidth), this.#checked("d", d, dWidth)];
    const count = d.length / dWidth;
    if (x.length !== count * xWidth) {
      throw fault("invalid_input", `x and d differ in length: x has ${x.length / xWidth} samples and d has ${count}`);
    }
    const frame = new Values(x.length + d.length);
    for (let n = 0, at = 0; n < count; n++) {
      for (let k = 0; k < xWidth; k++) frame[at++] = x[n * xWidth + k];
      for (let k = 0; k < dWidth; k++) frame[at++] = d[n * dWidth + k];
    }
    return this.#stream.filter(frame, adapt);
  }

  /** As `process`, for samples that are already interleaved: x…, d, x…, d. */
  async send(frame, { adapt = true } = {}) {
    const { Values, xWidth, dWidth } = this.#stream;
    return this.#stream.filter(new Values(this.#checked("frame", frame, xWidth + dWidth)), adapt);
  }

  /** Wait for room in the window. A producer that is faster than the service should await this before each call. */
  ready() { return this.#stream.ready(); }

  async retune(changes) { await this.#stream.command({ type: "retune", rule: JSON.parse(toJson(changes)) }); }
  async reset() { await this.#stream.command({ type: "reset", new_epoch: randomName() }); }
  /** Resolves once every sample given so far is durable. Without this, that takes up to a second. */
  async save() { await this.#stream.command({ type: "save" }); }
  async weights() { return (await this.#read("/weights")).weights; }
  report(output = 0) { return this.#read(`/report?output=${encodeURIComponent(output)}`); }
  response(output = 0) { return this.#read(`/response?output=${encodeURIComponent(output)}`); }
  /** The report of every output, or of every channel of a bank. */
  async reports() { return (await this.#read("/reports")).reports; }

  async snapshot() {
    await this.save();
    return this.#http.call("GET", "/snapshot");
  }

  /** Wait until everything is answered and durable, and let the filter go. It stays in the service. */
  close() { return this.#stream.close(); }

  /** A server that has just restarted, or another replica, may lack the newest samples until they are saved. */
  async #read(path) {
    const { position } = await this.#stream.command({ type: "continue" });
    const answer = await this.#http.json("GET", path);
    if (answer.position >= position) return answer;
    await this.save();
    return this.#http.json("GET", path);
  }

  #checked(name, given, width) {
    const values = typeof given === "number" ? [given] : Array.isArray(given) ? given.flat() : given;
    if (values?.length === undefined) throw fault("invalid_input", `${name} must be an array of numbers`);
    if (values.length % (width || 1)) {
      throw fault("invalid_input", `${name} has ${values.length} values, which is not a multiple of ${width}`);
    }
    for (let index = 0, { limit } = this.#stream; index < values.length; index++) {
      if (typeof values[index] !== "number" || !(Math.abs(values[index]) <= limit)) {
        throw fault("invalid_input", `${name}[${index}] is ${values[index]}: samples are numbers within ±${limit}`);
      }
    }
    return values;
  }
}

/** The pauses between tries, which begin short and end when `seconds` have passed. */
class Patience {
  #deadline;
  #pause = 20;

  constructor(seconds) {
    this.#deadline = performance.now() + 1000 * seconds;
  }

  /** The milliseconds until the next try, or 0 for none. They are random, so that clients do not return at once. */
  after(error) {
    if (!error.problem.retryable || performance.now() >= this.#deadline) return 0;
    this.#pause = Math.min(2 * this.#pause, 1000);
    return (this.#pause * (1 + Math.random())) / 4;
  }
}

class Http {
  #timeout;
  #headers = { "Content-Type": "application/json" };
  #hasMet = false;

  constructor(url, name, { token, timeout }) {
    const given = [String(url).replace(/^\s*ws/i, "http"), globalThis.location?.href];
    const place = URL.canParse(...given) && new URL(...given);
    if (!/^https?:$/.test(place.protocol) || place.username || place.search) {
      throw fault("invalid_input", "the server's URL should look like http://127.0.0.1:8000, with no user or query");
    }
    this.server = place.origin + place.pathname.replace(/\/+$/, "");
    this.filter = `${this.server}/v1/filters/${name}`;
    this.#timeout = timeout;
    const secret = new TextEncoder().encode(token?.trim() ?? "");
    if (secret.some((byte) => byte < 32)) throw fault("invalid_input", "the token holds a control character");
    if (secret.length) this.#headers.Authorization = `Bearer ${String.fromCharCode(...secret)}`;
    this.subprotocols = secret.length ? ["momentap", `momentap.token.${hex(secret)}`] : ["momentap"];
  }

  async json(method, path, body) {
    return this.#parse(await this.call(method, path, body));
  }

  async call(method, path, body) {
    const patience = new Patience(this.#timeout);
    for (;;) {
      try {
        return await this.#once(method, path, body);
      } catch (error) {
        // A server that was never there is far more often a wrong URL than one about to start.
        const pause = this.#hasMet && patience.after(error);
        if (!pause) throw error;
        await new Promise((resolve) => setTimeout(resolve, pause));
      }
    }
  }

  async #once(method, path, body) {
    // A PUT may make a filter, which a new service must first compile.
    const seconds = Math.min(this.#timeout * (method === "PUT" ? 4 : 1), 86400);
    const signal = AbortSignal.timeout(Math.ceil(1000 * seconds));
    const request = { method, headers: this.#headers, body, signal, redirect: "error" };
    let response, content;
    try {
      response = await fetch(this.filter + path, request);
      content = new Uint8Array(await response.arrayBuffer());
    } catch (error) {
      throw fault("unreachable", `cannot reach ${this.server}: ${error.cause?.message || error.message}`);
    }
    this.#hasMet = true;
    if (response.ok) return content;
    if (response.headers.get("content-type")?.includes("problem+json")) throw new MomentapError(this.#parse(content));
    if (!PASSING.includes(response.status)) throw this.foreign(response.status);
    throw fault("unreachable", `cannot reach ${this.server}: it answered ${response.status}`);
  }

  foreign(status = 200) {
    return fault("bad_response", `${this.server} answered ${status}, and not as a momentap service does`);
  }

  #parse(content) {
    try {
      return JSON.parse(new TextDecoder().decode(content));
    } catch {
      throw this.foreign();
    }
  }
}

/** What a caller waits for. `done` is true once it has failed: its other frames are then not sent. */
class Call {
  done = false;
  promise = new Promise((resolve, reject) => {
    this.resolve = resolve;
    this.fail = (error) => {
      this.done = true;
      reject(error);
    };
  });
}

/**
 * One writer's conversation, over any number of connections. A request is `{ frame, samples, adapt }` or
 * `{ command }`, with its `call` unless it is the stream's own. A command of a caller travels alone.
 */
class Stream {
  #http; #settings; #epoch; #session = randomName(); #format; #sampleBytes;
  #waiting = []; #sent = []; #journal = []; #waiters = [];
  #sentSamples = 0; #journalBytes = 0; #frameSamples = 0;
  #socket; #timer; #patience; #heard; #silence; #closing;
  #greeted = false; #resumable = false; #adapt = true; #askedToConfirm = false; #newEpoch;
  pending = 0;

  constructor(http, { config, epoch, position, latency, x_channels }, settings) {
    const single = ["float32", "complex64"].includes(config.dtype);
    const parts = config.dtype.startsWith("complex") ? 2 : 1;
    this.#format = settings.format ?? (single ? "f32" : "f64");
    this.Values = { f32: Float32Array, f64: Float64Array }[this.#format];
    if (!this.Values) throw fault("invalid_input", 'format must be "f32" or "f64"');
    this.limit = single ? 1e12 : this.#format === "f32" ? 3e38 : 1e50;
    const [xWidth, dWidth] = [parts * x_channels, parts * dChannels(config)];
    Object.assign(this, { config, position, latency, xWidth, dWidth });
    [this.#http, this.#settings, this.#epoch] = [http, settings, epoch];
    this.#sampleBytes = (this.xWidth + this.dWidth) * this.Values.BYTES_PER_ELEMENT;
  }

  filter(values, adapt) {
    const { xWidth, dWidth } = this;
    const count = values.length / (xWidth + dWidth);
    const result = { y: new this.Values(count * dWidth), e: new this.Values(count * dWidth) };
    const call = new Call();
    let filled = 0;
    const take = (answer) => {
      for (let at = 0; at < answer.length; at += 2 * dWidth) {
        for (let k = 0; k < dWidth; k++, filled++) {
          result.y[filled] = answer[at + k];
          result.e[filled] = answer[at + dWidth + k];
        }
      }
      if (filled === result.e.length) call.resolve(result);
    };
    const requests = [];
    for (let start = 0; start < count; start += this.#frameSamples) {
      const samples = Math.min(this.#frameSamples, count - start);
      const frame = new Uint8Array(values.buffer, start * this.#sampleBytes, samples * this.#sampleBytes);
      requests.push({ frame, samples, adapt: Boolean(adapt), call, take });
    }
    this.#submit(requests);
    return count ? call.promise : result;
  }

  command(command) {
    const call = new Call();
    this.#submit([{ command, samples: 0, alone: true, call, take: call.resolve }]);
    return call.promise;
  }

  ready() {
    return this.#waiting.length ? new Promise((resolve) => this.#waiters.push(resolve)) : Promise.resolve();
  }

  close() {
    const unsaved = this.#journal.length + this.#sent.length + this.#waiting.length;
    this.#closing ??= Promise.resolve(unsaved && this.command({ type: "save" }))
      .then(
        () => {},
        (error) => (NOTHING_TO_SAVE.includes(error.code) ? undefined : Promise.reject(error)),
      )
      .finally(() => this.#stop());
    return this.#closing;
  }

  // Towards the server

  #submit(requests) {
    if (this.#closing) throw fault("closed", "this client has been closed");
    for (const request of requests) {
      this.#waiting.push(request);
      this.pending += request.samples;
    }
    if (this.#timer === undefined) this.#open();
    this.#flush();
  }

  #flush() {
    // An ack that follows a reset would name a position of the old epoch.
    if (this.#askedToConfirm && this.#sent[0]?.command?.type !== "reset") this.#acknowledge();
    while (this.#greeted && this.#waiting.length) {
      const request = this.#waiting[0];
      const sentBytes = this.#sentSamples * this.#sampleBytes;
      const full = this.#sent.length >= WINDOW_MESSAGES || this.#sentSamples >= WINDOW_FRAMES * this.#frameSamples;
      if (request.call?.done) {
        this.pending -= this.#waiting.shift().samples;
      } else if (this.#sent.length && (full || request.alone || this.#sent.at(-1).alone)) {
        break;
      } else if (request.frame && request.call && this.#journalBytes + sentBytes >= this.#settings.bufferBytes) {
        this.#waiting.unshift({ command: { type: "save" }, samples: 0, alone: true });
      } else {
        if (["save", "reset"].includes(request.command?.type)) this.#acknowledge();
        if (request.command?.type === "reset") this.#newEpoch = request.command.new_epoch;
        if (request.frame && request.adapt !== this.#adapt) {
          this.#adapt = request.adapt;
          this.#send({ command: { type: "adapt", on: request.adapt }, samples: 0 });
        }
        this.#send(this.#waiting.shift());
      }
    }
    if (!this.#waiting.length) for (const resolve of this.#waiters.splice(0)) resolve();
  }

  #send(request) {
    if (!this.#sent.length) this.#heard = performance.now();
    this.#sent.push(request);
    this.#sentSamples += request.samples;
    this.#write(request.frame ?? JSON.stringify(request.command));
  }

  #acknowledge() {
    this.#askedToConfirm = false;
    this.#write(JSON.stringify({ type: "ack", position: this.position }));
  }

  #write(message) {
    if (this.#socket.readyState === this.#socket.OPEN) this.#socket.send(message);
  }

  // From the server

  #receive(data) {
    this.#heard = performance.now();
    const event = typeof data === "string" ? JSON.parse(data) : { type: "frame" };
    if (event.config) this.config = event.config;
    if (event.type === "frame") this.#answered(new this.Values(data));
    else if (event.type === "hello") this.#greet(event);
    else if (event.type === "error") this.#refused(event);
    else if (event.type === "confirm") this.#askedToConfirm = true;
    else if (event.type === "saved" && event.epoch === this.#epoch) this.#forgetBefore(event.position);
    else if (event.type === "report") this.#tell("onreport", event);
    else if (event.type === "result") {
      if (event.request === "save") this.#forgetBefore(event.position);
      if (event.request === "reset") this.#beginEpoch(event.epoch);
      this.#answered(event);
    }
    if (this.#greeted && !this.#sent.length && !this.#waiting.length) this.#patience = undefined;
    this.#flush();
  }

  #greet({ position, limits, config }) {
    if (!this.#resumable) this.position = position;
    const replay = this.#journal.filter(({ start }) => start >= position);
    if (position !== (replay[0]?.start ?? this.position)) {
      const detail = `the server is at position ${position}, from which this client cannot reach ${this.position}`;
      return this.#stop(fault("position_conflict", `${detail}: its store has lost data`));
    }
    this.#waiting = replay.concat(this.#waiting);
    // The most that a message may hold follows from the work of a sample, which only the server knows in full.
    const work = Math.max(config.taps * config.inputs * dChannels(config), limits.max_work / limits.samples);
    const fitting = Math.min(FRAME_BYTES / this.#sampleBytes, FRAME_WORK / work, limits.samples);
    this.#frameSamples = Math.max(1, Math.floor(fitting));
    this.#greeted = this.#resumable = this.#adapt = true;
    this.#tell("onstatus", "connected");
  }

  #answered(answer) {
    const { frame, samples, adapt, call, take } = this.#sent.shift();
    this.#sentSamples -= samples;
    if (!call) return;
    if (frame) {
      this.#journal.push({ frame, samples, adapt, start: this.position });
      this.#journalBytes += frame.byteLength + FRAME_OVERHEAD;
      this.position += samples;
      this.pending -= samples;
    }
    this.#patience = undefined;
    take(answer);
  }

  #refused(problem) {
    const request = this.#sent[0];
    if (!this.#greeted && problem.code === "epoch_changed" && problem.epoch === this.#newEpoch) {
      // The reset was made, and only its answer was lost.
      this.#beginEpoch(problem.epoch);
      this.#resumable = false;
      if (this.#waiting[0]?.command?.new_epoch === problem.epoch) this.#waiting.shift().take();
      this.#broken(new MomentapError({ ...problem, retryable: true }));
    } else if (!problem.fatal && request.skipped) {
      this.#sent.shift();
    } else if (problem.fatal || problem.retryable || !request.call) {
      // Only a refused reconnect is final: the server knows best whether this session can go on.
      this.#broken(new MomentapError({ ...problem, retryable: problem.retryable || this.#greeted }));
    } else {
      // The server skips what is already on its way. That goes again, so a failed call spoils no other.
      const later = this.#sent.slice(1);
      this.#waiting = later.filter(({ call }) => call).concat(this.#waiting);
      this.#sent = later.map(() => ({ skipped: true, samples: 0 }));
      this.#sentSamples = 0;
      this.pending -= request.samples;
      this.#send({ command: { type: "continue" }, samples: 0 });
      request.call.fail(new MomentapError(problem));
    }
  }

  #beginEpoch(epoch) {
    this.#forgetBefore(Infinity);
    [this.#epoch, this.position, this.#askedToConfirm] = [epoch, 0, false];
  }

  #forgetBefore(position) {
    const kept = this.#journal.findIndex(({ start, samples }) => start + samples > position);
    for (const { frame } of this.#journal.splice(0, kept < 0 ? Infinity : kept)) {
      this.#journalBytes -= frame.byteLength + FRAME_OVERHEAD;
    }
  }

  /** Later, so that a callback that throws or calls back finds the queues whole. */
  #tell(callback, ...values) {
    queueMicrotask(() => this.#settings[callback]?.(...values));
  }

  // Connections

  #open() {
    const { WebSocket, onreport, reportInterval, force, timeout } = this.#settings;
    const query = new URLSearchParams({
      ...{ format: this.#format, report: onreport ? reportInterval : 0, halt: true },
      ...{ session: this.#session, epoch: this.#epoch },
      ...(onreport && this.config.channels ? { each: true } : {}),
      ...(this.#resumable ? { received: this.position } : { force: Boolean(force) }),
    });
    const lost = (why) => this.#broken(fault("unreachable", `cannot reach ${this.#http.server}: ${why}`));
    const { filter, subprotocols } = this.#http;
    this.#socket = new WebSocket(`${filter.replace(/^http/, "ws")}/stream?${query}`, subprotocols);
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onmessage = ({ data }) => this.#receive(data);
    this.#socket.onclose = this.#socket.onerror = () => lost("the stream closed");
    // A page cannot send pings, so it watches for answers that do not come. A slow server gets longer each time.
    this.#heard = performance.now();
    if (!this.#patience) this.#silence = 1000 * Math.min(SILENCE_SECONDS, timeout);
    this.#timer = setInterval(() => {
      if ((this.#greeted && !this.#sent.length) || performance.now() - this.#heard < this.#silence) return;
      this.#silence *= 2;
      lost("no answer");
    }, this.#silence / 4);
  }

  #drop() {
    clearInterval(this.#timer);
    if (this.#socket) {
      this.#socket.onmessage = this.#socket.onclose = this.#socket.onerror = () => {};
      this.#socket.close();
    }
    this.#waiting = this.#sent.concat(this.#waiting).filter(({ call }) => call);
    [this.#sent, this.#sentSamples, this.#socket, this.#timer] = [[], 0, undefined, undefined];
    this.#greeted = this.#askedToConfirm = false;
  }

  #broken(error) {
    const wasConnected = this.#greeted;
    const pause = (this.#patience ??= new Patience(this.#settings.timeout)).after(error);
    if (!pause) return this.#stop(error);
    this.#drop();
    this.#timer = setTimeout(() => this.#open(), pause);
    if (wasConnected) this.#tell("onstatus", "reconnecting", error);
  }

  /** Fail every unanswered call. The journal stays, so a later call carries on from `position` if it can. */
  #stop(error) {
    this.#drop();
    for (const { call } of this.#waiting.splice(0)) call.fail(error);
    [this.pending, this.#patience] = [0, undefined];
    this.#flush();
    this.#tell("onstatus", "closed", error);
  }
}
