import { z } from "zod";
import { messageOf } from "../core/errors.ts";
import { httpUrl, parseVariables, textVariables } from "../core/settings.ts";
import { type HttpReply, type HttpRequest, send } from "../net/http.ts";
import type { CycleStep } from "../runtime/cycle.ts";
import { isSetUp } from "./set-up.ts";

/** One attempt. An error names the variable, and not its URL. */
export function post(variable: string, url: string, request: HttpRequest): Promise<HttpReply> {
  return send(url, { method: "POST", skipsBody: true, ...request }).catch((error: unknown) => {
    throw new Error(`${variable} could not be reached: ${messageOf(error)}`);
  });
}

const revalidateVariables = z.object({ DASHBOARD_REVALIDATE_URL: httpUrl, REVALIDATE_TOKEN: z.string() });

/** Tells a dashboard that is hosted elsewhere to drop its cached pages. */
export const revalidateStep: CycleStep = {
  name: "refresh-dashboard",
  skip: (runtime) => !isSetUp(runtime, "DASHBOARD_REVALIDATE_URL", "REVALIDATE_TOKEN"),
  async run({ runtime }) {
    const { DASHBOARD_REVALIDATE_URL: url, REVALIDATE_TOKEN } = parseVariables(revalidateVariables, runtime.env);
    const headers = { authorization: `Bearer ${REVALIDATE_TOKEN}` };
    const { status } = await post("DASHBOARD_REVALIDATE_URL", url, { headers, timeoutSeconds: 30 });
    // A redirect too, as to a login page, has told nobody anything.
    if (status >= 300) throw new Error(`DASHBOARD_REVALIDATE_URL answered HTTP ${status}.`);
    return undefined;
  },
};

/** Last in the cycle, so that its silence tells a monitor of everything that can stop one. */
export const heartbeatStep: CycleStep = {
  name: "heartbeat",
  skip: ({ env }) => !textVariables(env).HEARTBEAT_URL,
  async run({ runtime, earlier, startedAtMs }) {
    const failed = earlier.filter(({ ok }) => !ok).map(({ name }) => name);
    const url = new URL(parseVariables(z.object({ HEARTBEAT_URL: httpUrl }), runtime.env).HEARTBEAT_URL);
    url.pathname = url.pathname.replace(/\/+$/, "") + (failed.length > 0 ? "/fail" : "");
    const verdict = failed.length > 0 ? `failed: ${failed.join(", ")}` : "ok";
    const body = `${verdict} (${((Date.now() - startedAtMs) / 1000).toFixed(1)}s)`;
    const headers = { "content-type": "text/plain; charset=utf-8" };
    const { status } = await post("HEARTBEAT_URL", url.href, { body, headers, timeoutSeconds: 10 });
    // What a monitor answers says nothing about the cycle.
    if (status >= 300) runtime.log.warn(`HEARTBEAT_URL answered HTTP ${status}`);
    return undefined;
  },
};
