import { z } from "zod";
import { instant } from "../core/time.ts";

// Shared parts of the route declarations, from which /openapi.json is made.

export const time = z.iso.datetime();

export const decimal = z.string().meta({ description: "An exact decimal number", examples: ["1234.5678"] });

export const timeParameter = (description: string) =>
  instant.optional().meta({ description: `${description} An ISO date or date-time, or Unix seconds or milliseconds.` });

export const formatParameter = z.enum(["json", "csv"]).default("json");

export const json = <Schema extends z.ZodType>(description: string, schema: Schema) => ({
  description,
  content: { "application/json": { schema } },
});

const errorSchema = z.object({ error: z.object({ code: z.string(), message: z.string() }) }).meta({ id: "Error" });

const MEANINGS = {
  400: "A parameter is wrong; the message names it",
  401: "The bearer token is missing or wrong",
  404: "There is no such thing",
  409: "The request does not fit the source's state",
  503: "The data is older than `maxLag`, or cannot be read",
};

export function errors<Status extends keyof typeof MEANINGS>(...statuses: Status[]) {
  const entries = statuses.map((status) => [status, json(MEANINGS[status], errorSchema)]);
  return Object.fromEntries(entries) as Record<Status, ReturnType<typeof json<typeof errorSchema>>>;
}
