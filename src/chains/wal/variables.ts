import { z } from "zod";
import { ConfigError, messageOf } from "../../core/errors.ts";
import { parseConfig } from "../../core/parse-config.ts";
import { httpUrl, parseVariables, type Variables } from "../../core/settings.ts";
import { jsonOf } from "../../net/upstream.ts";
import { PULL_PATH, walName } from "./format.ts";

const KEY_HINT = "expected an Ed25519 public key as 64 hex digits";
const SEQ_HINT = "expected a sequence number, from 1";

const seq = z
  .union([z.number(), z.string().regex(/^\d+$/).transform(Number)], SEQ_HINT)
  .pipe(z.int(SEQ_HINT).min(1, SEQ_HINT));

// Strict, because a misspelt `to_seq` would leave a retired key in force.
const keySchema = z
  .strictObject({
    key_id: walName,
    public_key: z
      .string(KEY_HINT)
      .trim()
      .toLowerCase()
      .overwrite((key) => key.replace(/^0x/, ""))
      .regex(/^[0-9a-f]{64}$/, KEY_HINT),
    from_seq: seq,
    to_seq: seq.nullish(),
  })
  .refine((key) => key.from_seq <= (key.to_seq ?? key.from_seq), {
    path: ["to_seq"],
    error: "expected from_seq or more",
  });

const keysSchema = z
  .array(keySchema, "expected a list of keys")
  .min(1, "expected at least one key")
  .superRefine((keys, context) => {
    const again = keys.findIndex(({ key_id }, index) => keys.findIndex((key) => key.key_id === key_id) < index);
    if (again >= 0)
      context.addIssue({ code: "custom", path: [again, "key_id"], message: "an earlier key has that id" });
  });

export type WalKey = z.output<typeof keySchema>;

export interface WalVariables {
  /** Without the pull path. */
  url: string;
  logId: string;
  keys: WalKey[];
  token: string | undefined;
}

export function parseKeys(text: string): WalKey[] {
  const json = jsonOf(text);
  if (json === undefined) {
    throw new ConfigError(
      'WAL_KEYS is not JSON. Write it as [{"key_id":"k1","public_key":"<64 hex digits>","from_seq":1}], ' +
        "with straight double quotes, and no comments or trailing commas.",
    );
  }
  try {
    return parseConfig(keysSchema, json, "WAL_KEYS");
  } catch (error) {
    // `/health` shows this, and what was pasted in the wrong place may be a private key.
    throw new ConfigError(messageOf(error).replace(/[\w+/=-]{24,}/g, "…"));
  }
}

const schema = z.object({
  WAL_URL: httpUrl,
  WAL_LOG_ID: walName,
  WAL_KEYS: z.string(),
  WAL_TOKEN: z.string().optional(),
});

export function readWalVariables(env: Variables): WalVariables {
  // A list in wrangler.toml arrives parsed.
  const keys = Array.isArray(env.WAL_KEYS) ? JSON.stringify(env.WAL_KEYS) : env.WAL_KEYS;
  const { WAL_URL, WAL_LOG_ID, WAL_KEYS, WAL_TOKEN } = parseVariables(schema, { ...env, WAL_KEYS: keys });
  const url = new URL(WAL_URL);
  url.pathname = url.pathname.replace(new RegExp(`${PULL_PATH}/?$`), "");
  return { url: url.href, logId: WAL_LOG_ID, keys: parseKeys(WAL_KEYS), token: WAL_TOKEN };
}
