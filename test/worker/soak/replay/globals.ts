// The clock, the timers and the randomness that code reaches through globals, each made to follow a seed.
import { derive, randomHex, sequence } from "../../../../src/sim/random.ts";
import { currentActor, OUTSIDE } from "./timeline.ts";

/** Replaces properties until `undo` is called. A spy would keep every call. */
export class Replacements {
  #undos = [];

  /** `make` gets the property as it was. */
  set(object, name, make) {
    const own = Object.getOwnPropertyDescriptor(object, name);
    Object.defineProperty(object, name, { value: make(object[name]), configurable: true, writable: true });
    this.#undos.push(() => (own ? Object.defineProperty(object, name, own) : delete object[name]));
  }

  undo() {
    for (const undo of this.#undos.splice(0).reverse()) undo();
  }
}

class Timer {
  #wait;

  constructor(timeline, callback, ms, repeats) {
    const start = () => {
      this.#wait = timeline.wait(ms);
      this.#wait.done.then(() => {
        if (repeats) start();
        callback();
      });
    };
    start();
  }

  clear() {
    this.#wait.move(Infinity);
  }

  unref() {
    return this;
  }
}

export function replaceTime(replacements, timeline) {
  // A real operation keeps the real timers, and so does Vitest.
  const unlessOutside =
    (virtual) =>
    (real) =>
    (...input) =>
      currentActor() === OUTSIDE ? real(...input) : virtual(...input);
  const starter = (repeats) =>
    unlessOutside((callback, ms = 0, ...rest) => new Timer(timeline, () => callback(...rest), ms, repeats));
  const clearer = (real) => (timer) => (timer instanceof Timer ? timer.clear() : real(timer));

  replacements.set(Date, "now", () => () => timeline.now);
  replacements.set(performance, "now", () => () => timeline.elapsed);
  replacements.set(globalThis, "setTimeout", starter(false));
  replacements.set(globalThis, "setInterval", starter(true));
  replacements.set(globalThis, "clearTimeout", clearer);
  replacements.set(globalThis, "clearInterval", clearer);
  replacements.set(scheduler, "wait", (real) => unlessOutside((ms) => timeline.sleep(ms))(real.bind(scheduler)));
  replacements.set(AbortSignal, "timeout", () => (ms) => {
    const controller = new AbortController();
    setTimeout(() => controller.abort(new DOMException("The operation timed out.", "TimeoutError")), ms);
    return controller.signal;
  });
}

export function replaceRandomness(replacements, seed) {
  const random = sequence(derive(seed, "Math.random"));
  const secret = sequence(derive(seed, "crypto"));
  replacements.set(Math, "random", () => random);
  replacements.set(
    crypto,
    "randomUUID",
    () => () => randomHex(secret() * 2 ** 32, 16).replace(/(.{8})(.{4}).(.{3}).(.{3})/, "$1-$2-4$3-8$4-"),
  );
  replacements.set(crypto, "getRandomValues", () => (array) => {
    const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
    bytes.set(bytes.map(() => secret() * 256));
    return array;
  });
}
