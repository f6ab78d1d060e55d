/** A JSON value, encrypted with AES-GCM. */
export interface Sealed {
  iv: Uint8Array<ArrayBuffer>;
  data: ArrayBuffer;
}

/** The password is a machine's secret and not a person's, so one hash is enough. */
async function deriveKey(password: string): Promise<CryptoKey> {
  const bytes = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(password));
  return crypto.subtle.importKey("raw", bytes, "AES-GCM", false, ["encrypt", "decrypt"]);
}

export async function seal(value: unknown, password: string): Promise<Sealed> {
  const iv = crypto.getRandomValues(new Uint8Array(12));
  const text = new TextEncoder().encode(JSON.stringify(value));
  return { iv, data: await crypto.subtle.encrypt({ name: "AES-GCM", iv }, await deriveKey(password), text) };
}

/** Undefined if there is nothing, or it was sealed with another password. */
export async function unseal<Value>(sealed: Sealed | undefined, password: string): Promise<Value | undefined> {
  if (!sealed) return undefined;
  return crypto.subtle.decrypt({ name: "AES-GCM", iv: sealed.iv }, await deriveKey(password), sealed.data).then(
    (text) => JSON.parse(new TextDecoder().decode(text)),
    () => undefined,
  );
}
