import { sha256 } from "hono/utils/crypto";
import { sha256 as sha256Sync, stringToBytes } from "viem";

/** Names some text or JSON by its content. */
export async function digest(content: string | object): Promise<string> {
  return ((await sha256(typeof content === "string" ? content : JSON.stringify(content))) as string).slice(0, 32);
}

/** The same as `digest`, more slowly, for code that cannot wait. */
export const digestSync = (content: object): string => sha256Sync(stringToBytes(JSON.stringify(content))).slice(2, 34);
