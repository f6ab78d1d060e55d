import { messageOf } from "../core/errors.ts";
import type { AlertStatus } from "../server/routes/alerts.ts";
import type { Client } from "./client.ts";
import { runStep } from "./jobs.ts";
import { printError } from "./output.ts";
import type { Target } from "./target.ts";

/** Brings the end-of-day files up to date, so that they never trail what a command has just stored. */
export async function publishFiles(target: Target): Promise<string | null> {
  const error = (await runStep(target, "files"))?.error;
  return error ? `The files could not be published: ${error}` : null;
}

/** Streams archive their own events and tables as they are indexed. This adds the series. */
export async function updateArchive(target: Target): Promise<string | null> {
  const error = (await runStep(target, "archive"))?.error;
  return error ? `The archive could not be written: ${error}` : null;
}

/** Null, after a note, if they cannot be read: the command has more to do or to show. */
export async function fetchAlerts(client: Client): Promise<AlertStatus[] | null> {
  try {
    return (await client.get<{ alerts: AlertStatus[] }>("/v1/alerts")).alerts;
  } catch (error) {
    printError(`note: the alerts could not be read: ${messageOf(error)}`);
    return null;
  }
}

/** A Worker that was started for one command sends alerts only when it is asked to. */
export async function sendAlerts(target: Target): Promise<string | null> {
  const error = (await fetchAlerts(target.client))?.length && (await runStep(target, "alerts"))?.error;
  return error ? `The alerts could not be sent: ${error}` : null;
}
