import { runDurableObjectAlarm } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { advance } from "../support/deployment.ts";
import { HOUR, indexer } from "../support/evm.ts";
import { sync } from "../support/exchange.ts";

export const TOKEN = "the-read-token";

export const hub = (audience = "anonymous") => env.STREAM.getByName(audience);

/** Lets time pass, and has the hub's alarm fire. */
export async function beat(audience, wait = 15) {
  await advance(wait);
  await runDurableObjectAlarm(hub(audience));
}

export async function nextHour(worker) {
  await advance(HOUR);
  await sync(worker);
}

/** Five hours are stored. */
export async function synced(options) {
  const made = await indexer({ hours: 5, ...options });
  await sync(made.worker);
  return made;
}

export const timesOf = (client) => client.eventsOf("points").map(({ ts }) => ts);
