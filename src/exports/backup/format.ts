// What a backup holds, for the Worker and the command line alike. docs/backup.md describes the folder.
import { z } from "zod";
import type { Declaration } from "../../store/catalogue.ts";
import type { Progress } from "../../store/progress.ts";
import type { TableShape } from "../../store/shape.ts";
import type { SavedAlerts } from "../alerts/api.ts";

export const BACKUP_FORMAT = 1;

/** The keys in R2 of history that may exist nowhere else. */
export const ARCHIVE_PREFIX = "archive/";

/** For parts that the Worker wrote itself, and that a checksum has covered since. */
export const opaque = <Value extends object>() => z.looseObject({}) as unknown as z.ZodType<Value>;

/** The same in whichever store it came from. Blobs are in hexadecimal, and `bigint` columns in decimal. */
export type Value = string | number | null;

/** All of a backup but its rows and objects. */
export const contentsSchema = z.object({
  simulated: z.boolean(),
  /** The ids of the sources that the config named. */
  configured: z.array(z.string()),
  progress: z.array(opaque<Progress>()),
  declarations: z.array(opaque<Declaration>()),
  /** What the cycle's steps keep in the coordinator, such as which of Dune's tables are ours. */
  memory: z.array(z.tuple([z.string(), z.unknown()])),
  alerts: opaque<SavedAlerts>().optional(),
  tables: z.array(z.object({ shape: opaque<TableShape>(), rows: z.int() })),
});

export type Contents = z.infer<typeof contentsSchema>;

export const objectSchema = z.object({
  key: z.string(),
  size: z.int(),
  etag: z.string(),
  metadata: z.object({
    httpMetadata: z.record(z.string(), z.string()),
    customMetadata: z.record(z.string(), z.string()),
  }),
});

export type ListedObject = z.infer<typeof objectSchema>;
