// The Worker under test. Its objects are those of whichever deployment a test has made last.

import { env } from "cloudflare:workers";
import { CoordinatorWithAlerts } from "../../../src/exports/alerts/object.ts";
import { SourceObjectBase } from "../../../src/runtime/source-object.ts";
import { ReadMeter as Meter } from "../../../src/server/anonymous/read-meter.ts";
import { StreamHubBase } from "../../../src/server/websocket/hub.ts";
import { alarms } from "./alarms.ts";
import { watchedState } from "./watched.ts";

export const deployed = { worker: null, env: null };

function standInFor(name, { prototype }, namespace) {
  function standIn(ctx) {
    const object = new deployed.worker[name](watchedState(ctx), deployed.env);
    return alarms.follow(object, ctx, namespace);
  }
  // The pool looks for RPC methods on the exported class.
  return Object.assign(standIn, { prototype });
}

export const SourceObject = standInFor("SourceObject", SourceObjectBase, env.SOURCES);
export const Coordinator = standInFor("Coordinator", CoordinatorWithAlerts, env.COORDINATOR);
export const StreamHub = standInFor("StreamHub", StreamHubBase, env.STREAM);
export const ReadMeter = standInFor("ReadMeter", Meter, env.METER);

export default {};
