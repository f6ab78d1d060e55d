import { escapeRegExp } from "es-toolkit";

export type Redact = (text: string) => string;

/** Anything shorter is an ordinary word, such as `v2` or `rpc`, far more often than it is a key. */
const MIN_KEY_LENGTH = 8;

export const isSecretName = (name: string): boolean => /URL|TOKEN|SECRET|PASSWORD|KEY$/.test(name);

/** A list as people type it: commas, spaces or line breaks, and perhaps a trailing comma. */
export function splitList(value: unknown): string[] {
  return typeof value === "string" ? value.split(/[\s,]+/).filter(Boolean) : [];
}

/** A provider may echo the whole URL, or only the key that it took from it. */
function piecesOf(secret: string): string[] {
  const url = URL.parse(secret);
  if (!url) return secret.length >= MIN_KEY_LENGTH ? [secret] : [];
  const inner = [...url.pathname.split("/"), ...url.searchParams.values(), url.username, url.password];
  const whole = [secret, url.href, url.pathname + url.search];
  return [...whole, ...inner].filter((piece) => piece.length >= MIN_KEY_LENGTH);
}

export function redactor(secrets: readonly string[]): Redact {
  const pieces = secrets.flatMap(piecesOf).sort((a, b) => b.length - a.length);
  if (pieces.length === 0) return (text) => text;
  const pattern = new RegExp(pieces.map(escapeRegExp).join("|"), "g");
  return (text) => text.replace(pattern, "[redacted]");
}
