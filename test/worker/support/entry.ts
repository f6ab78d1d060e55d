// The Worker under test. Its objects are those of whichever deployment a test has made last.

import { CoordinatorBase } from "../../../src/runtime/coordinator.ts";
import { ReadMeter as Meter } from "../../../src/server/anonymous/read-meter.ts";
import { AnnouncingSource } from "../../../src/server/websocket/announcing-source.ts";
import { StreamHubBase } from "../../../src/server/websocket/hub.ts";
import { watchedState } from "./watched.ts";

export const deployed = { worker: null, env: null };

function standInFor(name, { prototype }) {
  function standIn(ctx) {
    return new deployed.worker[name](watchedState(ctx), deployed.env);
  }
  // The pool looks for RPC methods on the exported class.
  return Object.assign(standIn, { prototype });
}

export const SourceObject = standInFor("SourceObject", AnnouncingSource);
export const Coordinator = standInFor("Coordinator", CoordinatorBase);
export const StreamHub = standInFor("StreamHub", StreamHubBase);
export const ReadMeter = standInFor("ReadMeter", Meter);

export default {};
