import { sha256 } from "hono/utils/crypto";

/** Names some text or JSON by its content. */
export async function digest(content: string | object): Promise<string> {
  return ((await sha256(typeof content === "string" ? content : JSON.stringify(content))) as string).slice(0, 32);
}
