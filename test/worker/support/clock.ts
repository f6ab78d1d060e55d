// The tests' clock runs at the real pace from a time of their choosing, and can jump.

/** Half past, so that no point falls due while a test runs. */
export const NOW = "2026-12-20T12:30:00Z";

const realNow = Date.now.bind(Date);
let offsetMs = 0;

Date.now = () => realNow() + offsetMs;

export const clock = {
  get offsetMs() {
    return offsetMs;
  },
  set(time) {
    // Whole seconds, which is what the simulated nodes can follow. Never early, as tests advance to exact instants.
    offsetMs = Math.ceil((Date.parse(time) - realNow()) / 1000) * 1000;
  },
  advance(seconds) {
    offsetMs += seconds * 1000;
  },
};

export const seconds = (time) => Date.parse(time) / 1000;
