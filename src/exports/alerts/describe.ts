// An alert as the API and the webhooks give it.
import { omit } from "es-toolkit";
import { formatDuration, isoTime, isoTimeOrNull } from "../../core/time.ts";
import { decimalText } from "../../sync/series/values.ts";
import type { Rule } from "./config.ts";
import type { AlertEvent, AlertRecord } from "./record.ts";

export function describeAlert({ rule, state, firing, since, point, reason }: AlertRecord) {
  const judged = { value: point?.value ?? null, ts: isoTimeOrNull(point?.ts) };
  return { ...omit(rule, ["webhookVar"]), state, firing, since: isoTime(since), ...judged, reason };
}

/** Such as `below 1000000 for 2h`. */
export function describeRule(rule: Pick<Rule, "above" | "below" | "change" | "within" | "for">): string {
  const { above, below, change, within } = rule;
  const percent = (share: number) => `${decimalText(Number((share * 100).toPrecision(12)))}%`;
  const parts = [
    above !== null && `above ${decimalText(above)}`,
    below !== null && `below ${decimalText(below)}`,
    change !== null && `changed by ${percent(change)}`,
    within && `within ${formatDuration(within)}`,
    rule.for && `for ${formatDuration(rule.for)}`,
  ];
  return parts.filter(Boolean).join(" ");
}

const HEADLINES: Record<AlertEvent, string> = {
  firing: "is firing",
  cleared: "has cleared",
  stale: "is stale",
  "no-value": "has no value",
  recovered: "has recovered",
  removed: "was removed from the config",
};

const MAX_UNIT = 40;

/** Slack and Discord show code as it is. Of the characters that end it, link or mention, none is let in. */
const code = (text: string): string => `\`${text.replace(/[^\p{L}\p{N}\p{Sc} _.:%/-]/gu, "").trim()}\``;

function describeEvent(event: AlertEvent, { rule, point, reason, firing }: AlertRecord, unit: string | null): string {
  const headline = `Alert ${code(rule.id)} ${HEADLINES[event]}${event === "recovered" && firing ? ", and is still firing" : ""}.`;
  const amount = point && `${code(`${point.value} ${unit?.slice(0, MAX_UNIT) ?? ""}`)} at ${isoTime(point.ts)}`;
  const value = amount && `${reason === null ? "Value" : "Last value"}: ${amount}.`;
  return [headline, `Rule: ${code(rule.series)} ${describeRule(rule)}.`, reason, value].filter(Boolean).join(" ");
}

/** Slack shows `text`, and Discord `content`. The `id` stays the same however often it has to be sent. */
export function messageBody(event: AlertEvent, record: AlertRecord, unit: string | null): string {
  const text = describeEvent(event, record, unit);
  const { id: alert, ...fields } = describeAlert(record);
  const forChat = { text, content: text, allowed_mentions: { parse: [] } };
  return JSON.stringify({ id: crypto.randomUUID(), event, alert, ...fields, ...forChat });
}
