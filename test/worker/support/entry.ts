// The Worker under test. Its objects are those of whichever deployment a test has made last.

import { AnnouncingSource } from "../../../src/api/stream/announcing-source.ts";
import { StreamHubBase } from "../../../src/api/stream/hub.ts";
import { CoordinatorBase } from "../../../src/engine/coordinator.ts";
import { clock } from "./clock.ts";

export const deployed = { worker: null, env: null };

/** workerd fires alarms by the real clock. */
function onTestClock(ctx) {
  const setAlarm = Object.getPrototypeOf(ctx.storage).setAlarm.bind(ctx.storage);
  ctx.storage.setAlarm = (timeMs) => setAlarm(timeMs - clock.offsetMs);
  return ctx;
}

function standInFor(name, { prototype }) {
  function standIn(ctx) {
    return new deployed.worker[name](onTestClock(ctx), deployed.env);
  }
  // The pool looks for RPC methods on the exported class.
  return Object.assign(standIn, { prototype });
}

export const SourceObject = standInFor("SourceObject", AnnouncingSource);
export const Coordinator = standInFor("Coordinator", CoordinatorBase);
export const StreamHub = standInFor("StreamHub", StreamHubBase);
export { ReadMeter } from "../../../src/api/anonymous/read-meter.ts";

export default {};
