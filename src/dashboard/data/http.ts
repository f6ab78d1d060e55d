const TIMEOUT_MS = 15_000;

export class RequestError extends Error {
  override name = "RequestError";
  /** Zero when there was no answer. */
  readonly status: number;
  /** The API's own code. Null for an answer from anything else, such as a static host or a proxy. */
  readonly code: string | null;

  constructor(status: number, code: string | null, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export const NOT_PUBLISHED = new RequestError(503, "not_published", "No files have been published yet.");

export interface Answer<Body> {
  body: Body;
  headers: Headers;
}

/** `path` has no leading slash, so that it is found beside the page under any sub-path. */
export async function request<Body>(
  path: string,
  headers: Record<string, string> = {},
  method = "GET",
): Promise<Answer<Body>> {
  const response = await fetch(path, {
    // Always asks, so that the browser's cache adds nothing to the data's age. An unchanged answer is a 304.
    cache: "no-cache",
    method,
    headers,
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new RequestError(0, null, "The server does not answer.");
  });
  if (response.status === 204) throw NOT_PUBLISHED;
  const body = await response.json<Body & { error?: { code: string; message: string } }>().catch(() => null);
  if (response.ok && body) return { body, headers: response.headers };
  const fault = response.ok ? "is not readable JSON" : `answered ${response.status}`;
  throw new RequestError(response.status, body?.error?.code ?? null, body?.error?.message ?? `${path} ${fault}.`);
}
