// The real D1, Postgres, R2, objects and network, used one operation at a time and after delays that a seed fixes.
import { abortAllDurableObjects } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { mapValues, pickBy } from "es-toolkit";
import pg from "pg";
import { inject } from "vitest";
import { forgetActive } from "../../../../src/runtime/active-sources.ts";
import { NO_ANSWER_HEADER, TIME_HEADER } from "../../../../src/sim/clock.ts";
import { derive, sequence } from "../../../../src/sim/random.ts";
import { alarms as realAlarms } from "../../support/alarms.ts";
import { NOW } from "../../support/clock.ts";
import { deployed } from "../../support/entry.ts";
import { Alarms } from "./alarms.ts";
import { Replacements, replaceRandomness, replaceTime } from "./globals.ts";
import { actor, currentActor, OBSERVER, OUTSIDE, Timeline } from "./timeline.ts";

/** The usual longest delay, each way, in milliseconds. */
const LATENCY_MS = { store: 4, bucket: 10, network: 15, object: 2, alarm: 10 };

/** Now and then one is far longer, which lets much else happen in the middle of a step. */
const SLOW = { share: 0.01, times: 150 };

/** An alarm that an object sleeps for may ring this much later still. */
const MAX_OVERSLEEP_MS = 1_500;

const SIMULATOR = inject("simulatorUrl");

/** R2 gives a body as a stream, whose reading would take real time. */
async function withBodyRead(object) {
  if (!object?.body) return object;
  const response = new Response(await object.arrayBuffer());
  return new Proxy(object, {
    get(_, name) {
      const holder = ["body", "text", "json", "bytes", "arrayBuffer", "blob"].includes(name) ? response : object;
      return typeof holder[name] === "function" ? holder[name].bind(holder) : holder[name];
    },
  });
}

export class Platform {
  timeline = new Timeline(Date.parse(NOW));
  /** Hears of each operation of the Worker "before" and "after" it takes effect. It may throw or wait. */
  onOperation = null;
  /** Gets the key of each R2 object that was written or deleted, what `put` gave, and whether a Durable Object did it. */
  onBucketChange = null;
  /** How many requests each simulated node has had, by its key. */
  requests = new Map();
  alarms;
  #seed;
  #random;
  #replacements = new Replacements();

  /** Runs `work` with a platform of its own, which adds each operation to `trace`. */
  static async run(seed, trace, work) {
    const platform = new Platform(seed);
    platform.timeline.trace = trace;
    try {
      await platform.timeline.run(() => work(platform.#install()));
    } finally {
      await abortAllDurableObjects();
      platform.#replacements.undo();
    }
  }

  constructor(seed) {
    this.#seed = seed;
    this.#random = sequence(derive(seed, "latency"));
  }

  /** Runs `start`, which deploys on empty storage and gives `{ worker }`, and takes that Worker's bindings over. */
  async deploy(start) {
    await this.kill();
    this.alarms.loseAll();
    this.onOperation = this.onBucketChange = null;
    const started = await this.timeline.perform("deploy", start);
    forgetActive();
    this.#adopt(started.worker);
    return started;
  }

  /** Not at first, since two runs of one seed must not give their simulated chains one name. */
  seedRandomness() {
    replaceRandomness(this.#replacements, this.#seed);
  }

  kill() {
    return this.timeline.perform("reset", () => {
      this.timeline.forgetObjects();
      return abortAllDurableObjects();
    });
  }

  /** A stub for the test's own calls, which count against no limit. */
  object(namespace, name) {
    return this.#delayed(namespace).getByName(name);
  }

  leap(seconds) {
    this.timeline.leap(seconds);
    this.alarms.reschedule();
  }

  /** Runs the test's own work, which takes no time and meets no fault. */
  observe(work) {
    return actor.run(OBSERVER, work);
  }

  #latency(kind) {
    if (currentActor() === OBSERVER) return 0;
    return LATENCY_MS[kind] * this.#random() * (this.#random() < SLOW.share ? SLOW.times : 1);
  }

  async #operate(kind, name, send, signal = undefined) {
    const { timeline } = this;
    if ([OBSERVER, OUTSIDE].includes(currentActor())) return timeline.perform(`${kind} ${name}`, send);
    await this.onOperation?.(kind, name, "before");
    try {
      const result = await timeline.perform(`${kind} ${name}`, send, this.#latency(kind), signal);
      await this.onOperation?.(kind, name, "after");
      return result;
    } catch (error) {
      timeline.note(`# ${error}`);
      throw error;
    } finally {
      await timeline.sleep(this.#latency(kind), signal);
    }
  }

  #install() {
    const { timeline } = this;
    const replacements = this.#replacements;
    replaceTime(replacements, timeline);
    // The errors that every run logs are no news, but they explain a trace. Their times and ports are the machine's.
    replacements.set(
      console,
      "error",
      () => (line) => timeline.note(`# ${String(line).replace(/\d{4}-\S+?Z|127\.0\.0\.1:\d+/g, "")}`),
    );
    this.alarms = new Alarms(
      timeline,
      (waitMs) => this.#latency("alarm") + (waitMs > 1 ? this.#random() * MAX_OVERSLEEP_MS : 0),
    );
    replacements.set(
      realAlarms,
      "follow",
      () =>
        (...made) =>
          this.alarms.follow(...made),
    );
    replacements.set(
      globalThis,
      "fetch",
      (real) => (url, init) =>
        String(url).startsWith(SIMULATOR) ? this.#fetch(real, String(url), init) : real(url, init),
    );
    // A transaction passes through `worker.d1`. These are the rest of what waits for a socket.
    for (const method of ["connect", "end"]) {
      replacements.set(
        pg.Client.prototype,
        method,
        (real) =>
          function (callback) {
            const done = timeline.perform(`postgres ${method}`, () => real.call(this));
            return callback ? void done.then(() => callback(null), callback) : done;
          },
      );
    }
    replacements.set(
      pg.Client.prototype,
      "query",
      (real) =>
        function (request, ...rest) {
          const send = () => real.call(this, request, ...rest);
          return request.text?.startsWith("BEGIN") ? send() : timeline.perform("postgres statement", send);
        },
    );
    return this;
  }

  async #fetch(realFetch, url, { signal, ...init } = {}) {
    const [, route, key = "", path = ""] = /^\/(\w+)\/?(\w*)(.*)/.exec(url.slice(SIMULATOR.length));
    const send = async () => {
      const headers = new Headers(init.headers);
      headers.set(TIME_HEADER, this.timeline.now);
      if (route === "v2") this.requests.set(key, (this.requests.get(key) ?? 0) + 1);
      const response = await realFetch(url, { ...init, headers });
      return { response, body: await response.arrayBuffer() };
    };
    // The ids of JSON-RPC calls count on from one run to the next.
    const name = `${path} ${typeof init.body === "string" ? init.body.replace(/"id":\d+/g, "") : ""}`;
    const { response, body } = await (route === "v2"
      ? this.#operate("network", name, send, signal)
      : this.timeline.perform(`simulator ${name}`, send));
    if (response.headers.has(NO_ANSWER_HEADER)) await this.timeline.sleep(Infinity, signal);
    return new Response(body.byteLength > 0 ? body : null, response);
  }

  #useBucket(send, method, key) {
    const isOfObject = currentActor().open !== undefined;
    return this.#operate("bucket", `${method} ${key?.prefix ?? key}`, async () => {
      const result = await send();
      const changed = method === "delete" || (method === "put" && result) ? [key].flat() : [];
      for (const one of changed) await this.onBucketChange?.(one, result, isOfObject);
      return withBodyRead(result);
    });
  }

  /** A call takes time on its way there and back. workerd delivers it before the next event. */
  #delayed(namespace) {
    const call = async (name, stub, method, input) => {
      try {
        return await this.timeline.call(
          `call ${name} ${method}`,
          () => stub[method](...input),
          this.#latency("object"),
        );
      } finally {
        await this.timeline.sleep(this.#latency("object"));
      }
    };
    return {
      getByName: (name, options) => {
        const stub = namespace.getByName(name, options);
        return new Proxy(
          {},
          {
            get:
              (_, method) =>
              (...input) =>
                call(name, stub, method, input),
          },
        );
      },
    };
  }

  #adopt(worker) {
    const { redeploy, query } = worker;
    const delayObjects = () => {
      const namespaces = pickBy(deployed.env, (binding) => binding?.getByName);
      Object.assign(
        deployed.env,
        mapValues(namespaces, (namespace) => this.#delayed(namespace)),
      );
    };
    delayObjects();
    worker.d1.around = (send, sql) => this.#operate("store", sql, send);
    worker.r2.around = (...operation) => this.#useBucket(...operation);
    worker.schedulerState = () => this.object(env.COORDINATOR, "coordinator").schedulerState();
    worker.kill = () => this.kill();
    worker.query = (sql, ...values) => this.timeline.perform(`query ${sql}`, () => query(sql, ...values));
    worker.redeploy = (...input) => redeploy.apply(worker, input).then(delayObjects);
  }
}
